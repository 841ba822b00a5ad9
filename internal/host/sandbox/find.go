package sandbox

// Find returns the file that Start would run in a workspace.
func (c Command) Find(workspace string) (string, error) {
	return c.findProgram(workspace, c.environment("")["PATH"])
}
