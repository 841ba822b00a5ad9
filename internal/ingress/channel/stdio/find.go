package stdio

import (
	"fmt"
	"os/exec"
)

// Find returns the file that Start would run.
func (g Program) Find() (string, error) {
	path, err := exec.LookPath(g.Command[0])
	if err != nil {
		return "", fmt.Errorf("%s is not installed: %s", g.Command[0], g.Install)
	}
	return path, nil
}
