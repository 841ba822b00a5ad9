package cli

import (
	"errors"

	"reins/internal/app"
	"reins/internal/config"
	"reins/internal/importer"
)

type importCmd struct {
	Path   string `arg:"" help:"A sessions.json."`
	DryRun bool   `help:"Report what the file holds, and change nothing."`
}

type importReport struct {
	Found    int      `json:"found"`
	Imported int      `json:"imported"`
	Notes    []string `json:"notes"`
}

func (i importCmd) Run(e *env) error {
	c, err := config.Load(e.source)
	if err != nil {
		return err
	}
	index, err := importer.ReadIndex(i.Path, app.Models(c, version()))
	if err != nil {
		return err
	}
	report := importReport{Found: len(index.Sessions)}
	if !i.DryRun {
		if report.Imported, err = e.storeIndex(c, index); err != nil {
			return err
		}
	}
	report.Notes = append([]string{}, index.Notes...)
	return e.show(report, func() {
		if i.DryRun {
			e.printf("Sessions found: %d. Nothing was changed.\n", report.Found)
		} else {
			e.printf("Sessions imported: %d. Already up to date: %d.\n", report.Imported, report.Found-report.Imported)
		}
		e.printf("Their routes and settings carry over; their transcripts do not.\n")
		for _, note := range report.Notes {
			e.printf("  %s\n", note)
		}
	})
}

func (e *env) storeIndex(c *config.Config, index *importer.Index) (int, error) {
	release, err := lockSoon(c.DataDir)
	if err != nil {
		return 0, err
	}
	defer release()
	db, err := app.OpenStore(e.ctx, c)
	if err != nil {
		return 0, err
	}
	taken, err := index.Store(e.ctx, db)
	return taken, errors.Join(err, db.Close())
}
