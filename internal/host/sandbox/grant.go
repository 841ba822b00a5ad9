package sandbox

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// systemPaths are readable by every child.
var systemPaths = []string{
	"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/nix/store", "/etc",
	"/etc/resolv.conf", // often a link into /run
	"/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
}

// grant gives the child access to a path and everything beneath it.
type grant struct {
	resolvedPath
	Write  bool
	Except []string // paths beneath it that stay denied
}

// grants lists everything that a child may open: the paths in its profile, and the files needed to
// run its program and the programs on the search path.
func (p Profile) grants(home, program, searchPath string) (all []grant) {
	writable := append(p.writable(), resolve(home))
	for _, r := range writable {
		all = append(all, grant{resolvedPath: r, Write: true})
	}
	for _, r := range resolveAll(p.Read) {
		all = append(all, grant{resolvedPath: r})
	}

	hidden := resolveAll(p.Hidden)
	excluded := append(privatePaths("/etc"), userHome())
	for _, h := range hidden {
		excluded = append(excluded, h.Path)
	}
	for _, r := range resolveAll(slices.Concat(systemPaths, installation(program), toolchains(searchPath))) {
		// Skip a path that goes through a link in a writable folder. A child could have planted
		// that link to widen the next child's access.
		if _, planted := r.linkIn(writable); planted || r.isInAny(hidden) || r.Path == "/" {
			continue
		}
		if except := pathsWithin(r.Path, excluded); !slices.Contains(except, r.Path) {
			all = append(all, grant{resolvedPath: r, Except: except})
		}
	}
	return slices.DeleteFunc(all, func(g grant) bool { return !exists(g.Path) })
}

// toolchains returns the folders of a search path, and the installations that they belong to.
func toolchains(searchPath string) (paths []string) {
	for _, dir := range filepath.SplitList(searchPath) {
		if filepath.IsAbs(dir) && !isWithin(userHome(), resolve(dir).Path) {
			paths = append(append(paths, dir), installPrefix(dir)...)
		}
	}
	return paths
}

// installation returns a program's path, and the folders that were installed with it.
func installation(program string) []string {
	path := resolve(program).Path
	if project, _, ok := strings.Cut(path, "/node_modules/"); ok {
		return []string{program, project + "/node_modules"}
	}
	return append(installPrefix(filepath.Dir(path)), program)
}

// installPrefix returns the installation that a bin folder belongs to, such as /usr/local/go for
// /usr/local/go/bin. The parent of bin counts as an installation only if it has lib or libexec.
// That rule excludes folders such as ~/.cargo and ~/.docker, which keep credentials beside bin. If
// the parent also holds the user's own files, only its library folders are returned.
func installPrefix(bin string) []string {
	bin = resolve(bin).Path
	if !slices.Contains([]string{"bin", "sbin", "shims"}, filepath.Base(bin)) {
		return nil
	}
	root := filepath.Dir(bin)
	libraries := []string{filepath.Join(root, "lib"), filepath.Join(root, "libexec")}
	if isWithin(userHome(), root) || filepath.Base(root) == ".local" || !slices.ContainsFunc(libraries, exists) {
		return libraries
	}
	return []string{root}
}

// privatePaths lists the entries beneath a folder that are not world-readable. A child of root owns
// them, and could read them unless they are excluded.
func privatePaths(folder string) (paths []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode()&0o004 != 0 {
			return nil
		}
		paths = append(paths, path)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return paths
}

// pathsWithin returns the paths that are at or beneath folder.
func pathsWithin(folder string, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isWithin(path, folder) })
}

// userHome is the home folder of the user that Reins runs as, or "/" if it has none.
func userHome() string {
	if home, err := os.UserHomeDir(); err == nil {
		return resolve(home).Path
	}
	if u, err := user.Current(); err == nil && u.HomeDir != "" {
		return resolve(u.HomeDir).Path
	}
	return "/"
}
