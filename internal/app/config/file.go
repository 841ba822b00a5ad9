package config

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"reins/internal/base/plaintext"
	"reins/internal/core/run"
)

const maxFileBytes = 1 << 20

// decodeFile fills c from c.File, except for the dotted keys for which skip returns true.
func decodeFile(c *Config, env func(string) (string, bool), skip func(key string) bool) error {
	text, err := plaintext.ReadFile(c.File, maxFileBytes)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return fmt.Errorf("read the config: %w", err)
	} else if err != nil {
		return err
	}
	// The parser's time grows with the square of the depth.
	if run.TooDeep([]byte(text)) {
		return fmt.Errorf("%s: brackets are nested over %d deep", c.File, run.MaxJSONDepth)
	}
	file, err := parser.ParseBytes([]byte(text), 0)
	if e, ok := errors.AsType[yaml.Error](err); ok {
		// Use only the library's message. Its full error quotes the surrounding lines, which may
		// hold a secret.
		line := e.GetToken().Position.Line
		hint := ""
		switch lines := strings.Split(text, "\n"); {
		case line < 1 || line > len(lines):
		case strings.Contains(lines[line-1], "\u00a0"):
			hint = " (the line has a no-break space: type a plain one)"
		case strings.Contains(lines[line-1], " ${"):
			hint = ` (inside {…} or […], put "${NAME}" in quotes)`
		}
		return fmt.Errorf("%s:%d: not valid YAML: %s%s", c.File, line, run.Clip(e.GetMessage(), 200), hint)
	} else if err != nil {
		return fmt.Errorf("%s: not valid YAML", c.File)
	}
	var root ast.Node
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); directive || doc.Body == nil {
			continue
		}
		if root != nil {
			return fmt.Errorf("%s:%d: a second YAML document begins here: remove the --- above it", c.File, lineOf(doc.Body))
		}
		root = doc.Body
	}
	if root == nil {
		return nil
	}
	c.variables = map[string]string{}
	d := &decoder{env: env, skip: skip, variables: c.variables, lines: c.lines, anchors: map[string]ast.Node{}, aliases: map[*ast.AliasNode]ast.Node{}}
	ast.Walk(d, root)
	if err := d.decode(root, reflect.ValueOf(c).Elem(), ""); err != nil {
		if e, ok := errors.AsType[*run.FieldError](err); ok && e.Field == "" {
			return fmt.Errorf("%s:%d: the file %s", c.File, lineOf(root), e.Problem)
		}
		return c.AddLocation("", err)
	}
	return nil
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }
