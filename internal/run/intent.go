package run

// Intent is something that an agent is about to do, as policy sees it.
type Intent struct {
	Action  Action
	Tool    string
	Command string // a shell line
	Path    string // resolved, and relative to the workspace
	Host    string
	// Summary is shown to an approver, and to nobody else.
	Summary string
}
