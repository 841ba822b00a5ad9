package sandbox_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

// useLastingFolders puts the home and the temp folder in a hidden one, and returns that.
func (b *fixture) useLastingFolders() (data string) {
	data = b.TempDir()
	b.Hidden = []string{data}
	b.Home = data + "/homes/a"
	b.Temp = data + "/temp/a"
	return data
}

// underHostTemp returns a new folder that is an entry of /tmp.
func underHostTemp(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "reins-test-")
	expect.OK(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestHomeAndTempLast(t *testing.T) {
	forEachMode(t, allModes, func(b *fixture) {
		data := b.useLastingFolders()
		b.wantSuccess(sh(`echo h >~/f; echo t >"$TMPDIR/f"; chmod 0 ~ "$TMPDIR"`))
		expect.Same(b.T, b.wantSuccess(sh(`cat ~/f "$TMPDIR/f"; echo ~ "$TMPDIR"`)), "h\nt\n"+b.Home+" "+b.Temp)
		if b.Off {
			return
		}
		b.wantDenied(cat(writeFile(b.T, data, "homes/b/f", "another's")))
		b.wantDenied(cat(writeFile(b.T, data, "token", "secret")))
	})
}

func TestTmpIsTheTempFolder(t *testing.T) {
	forEachMode(t, []mode{isolated}, func(b *fixture) {
		b.Workspace = underHostTemp(b.T)
		readable := writeFile(b.T, underHostTemp(b.T), "file", "read")
		link := underHostTemp(b.T) + "-link"
		expect.OK(b.T, os.Symlink(readable, link))
		b.Cleanup(func() { _ = os.Remove(link) })
		b.Read = []string{link}
		other := writeFile(b.T, underHostTemp(b.T), "file", "the host's")
		for _, b.Temp = range []string{"", b.TempDir()} {
			expect.Same(b.T, b.wantSuccess(sh(`echo x >/tmp/mine; cat "$TMPDIR/mine" "$1"; touch "$2/f"`, link, b.Workspace)), "x\nread")
			b.wantDenied(cat(other))
			b.wantDenied(sh(`echo x >>"$1"`, readable))
			b.wantDenied(sh(`touch "$1.new"`, readable))
		}
		if left, _ := filepath.Glob(b.Temp + "/reins-home-*"); len(left) > 0 {
			b.Errorf("the temporary homes left %v", left)
		}
	})
}

func TestWhatAChildLeavesRedirectsNothing(t *testing.T) {
	forEachMode(t, confined, func(b *fixture) {
		b.useLastingFolders()
		host := b.TempDir()
		secret := writeFile(b.T, b.TempDir(), "secret", "")
		tops := []string{underHostTemp(b.T), underHostTemp(b.T), underHostTemp(b.T)}
		b.env = map[string]string{"PATH": b.Home + "/bin:" + os.Getenv("PATH")}
		b.wantSuccess(sh(`ln -s "$1" ~/tmp; ln -s "$2" ~/bin; cd "$TMPDIR"; ln -s "$1" "$3"; echo kept >"$4"; mkdir "$5"; ln -s "$1" "$5/a"; chmod 0 "$5"`,
			host, filepath.Dir(secret), filepath.Base(tops[0]), filepath.Base(tops[1]), filepath.Base(tops[2])))
		b.Cleanup(func() { _ = os.Chmod(filepath.Join(b.Temp, filepath.Base(tops[2])), 0o700) })
		for _, top := range tops {
			b.Write = append(b.Write, top+"/a/b")
		}
		b.wantSuccess(sh(`for d; do touch "$d/f"; done`, b.Write...))
		b.wantDenied(cat(secret))
		for _, dir := range b.Write {
			_, err := os.Stat(dir + "/f")
			expect.OK(b.T, err)
		}
		if made, _ := os.ReadDir(host); len(made) > 0 {
			b.Errorf("%v was made on the host", made)
		}
		if out := b.wantSuccess(sh(`grep -rs kept "$TMPDIR" || :`)); !strings.Contains(out, "kept") {
			b.Error("the file that was in the way is lost")
		}
	})
}
