package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

var sourcePath = regexp.MustCompile("`((?:internal|e2e|cmd|bench)/[\\w./-]+)`")

func TestEveryPathThatTheGuidesNameExists(t *testing.T) {
	for _, page := range []string{"architecture.md", "../CONTRIBUTING.md"} {
		for _, match := range sourcePath.FindAllStringSubmatch(read(t, page), -1) {
			if _, err := os.Stat("../" + match[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestEveryGroupIsDescribed(t *testing.T) {
	for _, group := range expect.Must(os.ReadDir("../internal")) {
		expect.Must(os.Stat("../internal/" + group.Name() + "/doc.go"))
		expect.Contains(t, read(t, "architecture.md"), "| `internal/"+group.Name()+"` |")
	}
}

// No linter has this rule of CONTRIBUTING.md.
func TestHeadersOnlyDeclare(t *testing.T) {
	files := token.NewFileSet()
	expect.OK(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		ast.Inspect(expect.Must(parser.ParseFile(files, path, nil, parser.SkipObjectResolution)), func(node ast.Node) bool {
			var header ast.Stmt
			switch s := node.(type) {
			case *ast.IfStmt:
				header = s.Init
			case *ast.SwitchStmt:
				header = s.Init
			}
			if assign, ok := header.(*ast.AssignStmt); header != nil && (!ok || assign.Tok != token.DEFINE) {
				t.Errorf("%s: give this statement its own line", files.Position(header.Pos()))
			}
			return true
		})
		return nil
	}))
}
