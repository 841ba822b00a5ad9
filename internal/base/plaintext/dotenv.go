package plaintext

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const maxVariablesBytes = 1 << 20

var assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:'([^']*)'|"([^"]*)"|([^'"#\n][^#\n]*)?)[ \t]*(?:#.*)?(?:\n|$)`)

// Variables reads a .env file, of NAME=value lines and # comments. A value in quotes
// may span lines. Beside an error, it returns what the other lines hold.
func Variables(path string) (map[string]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxVariablesBytes+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxVariablesBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxVariablesBytes>>20)
	}
	text, err := Decode(path, data)
	variables := map[string]string{}
	for n := 1; text != ""; n++ {
		line, rest, _ := strings.Cut(text, "\n")
		if m := assignment.FindStringSubmatch(text); m != nil {
			variables[m[1]] = m[2] + strings.ReplaceAll(m[3], `\n`, "\n") + strings.TrimSpace(m[4])
			rest, n = text[len(m[0]):], n+strings.Count(m[2]+m[3], "\n")
		} else if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			err = errors.Join(err, fmt.Errorf("%s:%d: write NAME=value, and close any quote", path, n))
		}
		text = rest
	}
	return variables, err
}
