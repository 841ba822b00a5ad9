package tool

import (
	"context"
	"fmt"
	"strings"

	"reins/internal/core/run"
	"reins/internal/host/document"
)

// partParams choose a part of a file, for every tool that reads one.
var partParams = []param{
	{name: "offset", kind: "integer", description: "first line or row, from 1"},
	{name: "limit", kind: "integer", description: "number of lines or rows"},
	{name: "pages", kind: "string", description: "PDF pages or slides, such as 3-7"},
	{name: "as_images", kind: "boolean", description: "see PDF pages as images"},
	{name: "sheet", kind: "string"},
	{name: "encoding", kind: "string", description: "if text looks garbled, such as shift_jis"},
}

type partInput struct {
	Offset   lenientInt    `json:"offset"`
	Limit    lenientInt    `json:"limit"`
	Pages    lenientString `json:"pages"`
	AsImages lenientBool   `json:"as_images"`
	Sheet    lenientString `json:"sheet"`
	Encoding string        `json:"encoding"`
}

func (in partInput) options() document.Options {
	return document.Options{
		Offset: int(in.Offset), Limit: int(in.Limit), Pages: string(in.Pages), AsImages: bool(in.AsImages), Sheet: string(in.Sheet), Encoding: in.Encoding,
	}
}

// Read returns the text of a part of a file, and adds its images to the call's result.
func (c *Call) Read(ctx context.Context, name string, data []byte, opts document.Options) (string, error) {
	content, err := c.Documents.Read(ctx, data, opts)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	c.Images = append(c.Images, ImageFiles(name, content.Images)...)
	return content.Text, nil
}

// ImageFiles returns the images that were made from a file, as files to store with a session.
func ImageFiles(name string, images []document.Image) []run.File {
	var files []run.File
	for _, image := range images {
		// The tail is kept, so that a long name does not push out the label.
		files = append(files, run.NewFile(strings.TrimSuffix(run.Tail(name, 100)+", "+image.Label, ", "), "", image.Data))
	}
	return files
}
