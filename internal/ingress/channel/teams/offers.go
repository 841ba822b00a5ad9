package teams

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	offerLasts = 7 * 24 * time.Hour
	// maxOfferBytes is for all offers together. The oldest give way.
	maxOfferBytes = 256 << 20
)

// offers is the folder of files that wait to be accepted.
type offers struct{ dir string }

// path depends on the conversation, so that no other can claim the file.
func (o offers) path(conversation, key string) string {
	return filepath.Join(o.dir, fmt.Sprintf("%x", sha256.Sum256([]byte(conversation+" "+key))))
}

func (o offers) put(conversation, key string, data []byte) error {
	if err := os.MkdirAll(o.dir, 0o700); err != nil {
		return err
	}
	defer o.sweep()
	f, err := os.CreateTemp(o.dir, "new")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), o.path(conversation, key))
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// sweep removes what is too old or too much, as far as it can.
func (o offers) sweep() {
	entries, _ := os.ReadDir(o.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, f := range files {
		total += f.Size()
		if total > maxOfferBytes || time.Since(f.ModTime()) > offerLasts {
			_ = os.Remove(filepath.Join(o.dir, f.Name()))
		}
	}
}
