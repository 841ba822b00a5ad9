package tool

import (
	"context"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

var readSkill = toolSpec("read_skill", "Load a skill's instructions, or another of its files.",
	required("name", "string", ""),
	optional("file", "string", ""))

// FindSkill finds a file of a skill, or its instructions if file is empty. path is
// what policy judges.
type FindSkill func(name, file string) (path string, read func(context.Context) (string, error), err error)

type skillInput struct {
	Name lenientString `json:"name"`
	File string        `json:"file"`
}

// lenientString is a string that a model may write without quotes if it looks like a number.
type lenientString string

func (w *lenientString) UnmarshalJSON(data []byte) error {
	*w = lenientString(gjson.ParseBytes(data).String())
	return nil
}

// Skill returns the tool that loads skills.
func Skill(find FindSkill) Tool {
	return newTool(readSkill, true, func(in skillInput) (Plan, error) {
		path, read, err := find(string(in.Name), in.File)
		return Plan{Intent: run.Intent{Action: run.ActionReadFile, Path: path, Summary: "read " + path}, Do: read}, err
	})
}
