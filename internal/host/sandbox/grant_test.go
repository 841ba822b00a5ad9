package sandbox

import (
	"io/fs"
	"os"
	"slices"
	"testing"
)

func TestPrivatePathsFindsWhatOthersCannotRead(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, entry := range []struct {
		name string
		mode fs.FileMode
	}{{"etc", 0o755}, {"etc/keys", 0o700}, {"etc/keys/a", 0o700}, {"etc/ssl", 0o755}, {"etc/ssl/private", 0o750}} {
		if err := os.Mkdir(entry.name, entry.mode); err != nil {
			t.Fatal(err)
		}
		_ = os.Chmod(entry.name, entry.mode) // whatever the umask
	}
	if got, want := privatePaths("etc"), []string{"etc/keys", "etc/ssl/private"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
