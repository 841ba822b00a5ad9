package tool

import (
	"context"
	"slices"

	"reins/internal/core/audience"
	"reins/internal/host/workspace"
)

// SeenBy returns a folder whose listings leave out what is hidden from an audience.
// The guard, which refuses those paths, sees only the folder that is listed.
func SeenBy(who audience.Audience, f Folder) Folder { return filteredFolder{f, who} }

type filteredFolder struct {
	Folder
	who audience.Audience
}

func (s filteredFolder) List(ctx context.Context, dir workspace.Path, recursive bool) ([]workspace.Entry, bool, error) {
	entries, more, err := s.Folder.List(ctx, dir, recursive)
	return slices.DeleteFunc(entries, func(e workspace.Entry) bool { return s.who.Hides(string(e.Path)) }), more, err
}
