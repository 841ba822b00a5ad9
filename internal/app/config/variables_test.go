package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"reins/internal/app/config"
	"reins/internal/testkit/expect"
)

func TestVariablesComeFromTheDataFolderLast(t *testing.T) {
	t.Parallel()
	s := source(t, "data_dir: .\nchecks: {c: [x, '${A}', '${B}', '${C}', '${D}']}", "A", "environment")
	file := filepath.Join(filepath.Dir(s.File), ".env")
	text := "\uFEFF# kept\r\nA=file\r\nexport B = plain # why\r\n\r\nC='#two\r\n\"lines\"'\r\nD=\"it's\"\r\n"
	expect.OK(t, os.WriteFile(file, []byte(text), 0o600))
	expect.Same(t, load(t, s).Checks["c"][1:], []string{"environment", "plain", "#two\n\"lines\"", "it's"})

	expect.OK(t, os.WriteFile(file, []byte(text+"E='hunter2"), 0o600))
	_, err := config.Load(s)
	expect.Equal(t, "the error", err.Error(), file+":8: write NAME=value, and close any quote")
}
