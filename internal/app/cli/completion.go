package cli

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCmd) Help() string {
	return `Add one line to the shell's startup file:

    eval "$(reins completion bash)"    # ~/.bashrc
    eval "$(reins completion zsh)"     # ~/.zshrc, after compinit
    reins completion fish | source     # ~/.config/fish/config.fish`
}

// Each script passes the words up to the cursor to `reins __complete`, so the scripts stay correct
// after an upgrade. The command prints wantFiles, wantFolders, or one line for each choice with its
// help after a tab.
const (
	completeCommand = "__complete"
	wantFiles       = ":files"
	wantFolders     = ":folders"
)

const bashScript = `_reins() {
	local word=${COMP_WORDS[COMP_CWORD]} line
	[[ $word == = ]] && word=
	COMPREPLY=()
	while IFS= read -r line; do
		case $line in
		:files | :folders)
			compopt -o filenames 2>/dev/null
			[[ $line == :files ]] && line=file || line=directory
			while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -A "$line" -- "$word")
			;;
		*) COMPREPLY+=("${line%%$'\t'*}") ;;
		esac
	done < <(reins __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _reins reins
`

const zshScript = `#compdef reins
_reins() {
	local -a lines=(${(f)"$(reins __complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	compset -P '--[^=]#='
	case $lines[1] in
	:files) _files ;;
	:folders) _files -/ ;;
	*) lines=("${(@)lines/$'\t'/:}") && _describe reins lines ;;
	esac
}
if [[ $funcstack[1] == _reins ]]; then _reins "$@"; else compdef _reins reins; fi
`

const fishScript = `function __reins_complete
	set -l word (commandline -ct)
	set -l flag (string match -r -- '^--[^=]*=' "$word")
	set -l value (string replace -r -- '^--[^=]*=' '' "$word")
	set -l lines (reins __complete (commandline -opc)[2..] "$word" 2>/dev/null)
	switch "$lines[1]"
		case :files
			set lines (__fish_complete_path "$value")
		case :folders
			set lines (__fish_complete_directories "$value")
	end
	string join \n -- "$flag"$lines
end
complete -c reins -f -a '(__reins_complete)'
`

func (cmd completionCmd) Run(e *env) error {
	e.printf("%s", map[string]string{"bash": bashScript, "zsh": zshScript, "fish": fishScript}[cmd.Shell])
	return nil
}

// complete returns the completions of the last word. It reads no config and calls no gateway.
func complete(command *kong.Node, words []string) []string {
	words = splitValues(words)
	word := ""
	if len(words) > 0 {
		words, word = words[:len(words)-1], words[len(words)-1]
	}
	var pending *kong.Value // the flag whose value is the next word
	position, literal := 0, false
	for _, w := range words {
		child := slices.IndexFunc(command.Children, func(n *kong.Node) bool { return n.Name == w })
		switch {
		case pending != nil:
			pending = nil
		case w == "--":
			literal = true
		case !literal && strings.HasPrefix(w, "--"):
			for _, f := range commandFlags(command) {
				if "--"+f.Name == w && !f.IsBool() {
					pending = f.Value
				}
			}
		case child >= 0:
			command = command.Children[child]
		case w != "help" || command.Parent != nil:
			position++
		}
	}

	var choices []string
	switch {
	case pending != nil:
		choices = valueChoices(pending)
	case !literal && strings.HasPrefix(word, "-"):
		for _, f := range commandFlags(command) {
			choices = append(choices, "--"+f.Name+"\t"+f.Help)
		}
	case position < len(command.Positional):
		choices = valueChoices(command.Positional[position])
	case position == 0:
		for _, n := range command.Children {
			if !n.Hidden {
				choices = append(choices, n.Name+"\t"+n.Help)
			}
		}
	}
	return slices.DeleteFunc(choices, func(c string) bool { return c != wantFiles && c != wantFolders && !strings.HasPrefix(c, word) })
}

// splitValues turns --flag=value into two words. It also drops the "=" that bash passes as a word
// of its own.
func splitValues(words []string) (split []string) {
	for i, w := range words {
		flag, value, joined := strings.Cut(w, "=")
		switch {
		case joined && strings.HasPrefix(flag, "--"):
			split = append(split, flag, value)
		case w != "=":
			split = append(split, w)
		case i == len(words)-1:
			split = append(split, "")
		}
	}
	return split
}

// commandFlags returns the flags that a command accepts, including those of its default subcommand.
func commandFlags(n *kong.Node) []*kong.Flag {
	if n.DefaultCmd != nil {
		n = n.DefaultCmd
	}
	return slices.Concat(n.AllFlags(true)...)
}

// valueChoices returns the completions of an argument or a flag's value. It recognises a path by
// its placeholder in the help.
func valueChoices(v *kong.Value) []string {
	if v.Enum != "" {
		return v.EnumSlice()
	}
	name := v.Name
	if v.Flag != nil {
		name = v.Flag.PlaceHolder
	}
	switch strings.ToUpper(name) {
	case "FILE", "PATH":
		return []string{wantFiles}
	case "DIR":
		return []string{wantFolders}
	}
	return nil
}
