package cli

import "errors"

type backupCmd struct{}

func (backupCmd) Run() error { return errors.ErrUnsupported }

type restoreCmd struct{}

func (restoreCmd) Run() error { return errors.ErrUnsupported }

type databaseCmd struct{}

func (databaseCmd) Run() error { return errors.ErrUnsupported }
