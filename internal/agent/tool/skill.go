package tool

import (
	"context"

	"reins/internal/core/run"
)

var readSkill = toolSpec("read_skill", "Load a skill's instructions, or another of its files.",
	required("name", "string", ""),
	optional("file", "string", ""))

// FindSkill finds a file of a skill, or its instructions if file is empty. path is the path that
// policy is asked about.
type FindSkill func(name, file string) (path string, read func(context.Context) (string, error), err error)

type skillInput struct {
	Name lenientString `json:"name"`
	File string        `json:"file"`
}

// Skill returns the tool that loads skills.
func Skill(find FindSkill) Tool {
	return newTool(readSkill, true, func(in skillInput) (Plan, error) {
		path, read, err := find(string(in.Name), in.File)
		return Plan{Intent: run.Intent{Action: run.ActionReadFile, Path: path, Summary: "read " + path}, Do: read}, err
	})
}
