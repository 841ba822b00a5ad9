package config

import (
	"errors"
	"io/fs"
	"slices"
	"sync"

	"reins/internal/app/datadir"
	"reins/internal/base/plaintext"
)

// decodeWithVariables calls decodeFile, and takes any variable that the environment lacks from the
// data folder's .env file. Variables in data_dir cannot come from that file, because data_dir
// locates it.
func (s Source) decodeWithVariables(c *Config, only []string, skip func(key string) bool) error {
	dataDir := []string{"data_dir"}
	var problem error
	dotEnv := sync.OnceValue(func() (variables map[string]string) {
		if found, err := read(s, dataDir); err == nil {
			variables, problem = plaintext.ReadDotEnv(found.DataDir.Path(datadir.EnvFile))
		}
		return variables
	})
	err := decodeFile(c, func(name string) (string, bool) {
		value := s.getenv(name)
		if value == "" && !slices.Equal(only, dataDir) {
			value = dotEnv()[name]
		}
		return value, value != ""
	}, skip)
	if problem != nil && !errors.Is(problem, fs.ErrNotExist) {
		return problem
	}
	return err
}
