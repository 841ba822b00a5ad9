package cli

import "errors"

type cronCmd struct{}

func (cronCmd) Run() error { return errors.ErrUnsupported }
