package sandbox

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// privateFilesLifetime is how long one walk of /etc serves. A file that becomes private meanwhile
// stays open to a new child, as it does to a child that is already running.
const privateFilesLifetime = 10 * time.Second

// grant gives the child access to a path and everything beneath it.
type grant struct {
	resolvedPath
	Write  bool
	Except []string // paths beneath it that stay denied
}

// split returns the paths that together make up the grant without its exceptions, and the links
// among them. A folder that contains an exception is replaced by its entries.
func (g grant) split() (paths, links []string) {
	except := pathsWithin(g.Path, g.Except)
	if len(except) == 0 {
		return []string{g.Path}, nil
	}
	if slices.Contains(except, g.Path) {
		return nil, nil
	}
	entries, _ := os.ReadDir(g.Path) // a folder that cannot be listed stays denied
	for _, entry := range entries {
		path := filepath.Join(g.Path, entry.Name())
		if entry.Type() == fs.ModeSymlink {
			links = append(links, path)
			continue
		}
		innerPaths, innerLinks := grant{resolvedPath: resolvedPath{Path: path}, Except: except}.split()
		paths = append(paths, innerPaths...)
		links = append(links, innerLinks...)
	}
	return paths, links
}

// grants lists everything that a child may open: the paths in its profile, its temporary folder, and
// the files needed to run its program and the programs on the search path.
func (p Profile) grants(scratch, program, searchPath string, private []string) (all []grant) {
	writable := append(p.writable(), resolveAll([]string{scratch})...)
	for _, r := range writable {
		all = append(all, grant{resolvedPath: r, Write: true})
	}
	for _, r := range resolveAll(p.Read) {
		all = append(all, grant{resolvedPath: r})
	}

	hidden := resolveAll(p.Hidden)
	home := userHome()
	excluded := slices.Concat(private, pathsOf(hidden), []string{home})
	for _, r := range slices.Concat(resolveAll(systemPaths), installation(program, home), toolchains(searchPath, home)) {
		// Skip a path that goes through a link in a writable folder. A child could have planted
		// that link to widen the next child's access.
		if _, planted := r.linkIn(writable); planted || r.isInAny(hidden) || r.Path == "/" {
			continue
		}
		covered := len(r.Links) == 0 && slices.ContainsFunc(all, func(g grant) bool { return len(g.Except) == 0 && isWithin(r.Path, g.Path) })
		if except := pathsWithin(r.Path, excluded); !covered && !slices.Contains(except, r.Path) {
			all = append(all, grant{resolvedPath: r, Except: except})
		}
	}
	return slices.DeleteFunc(all, func(g grant) bool { return !exists(g.Path) })
}

// toolchains returns the folders of a search path, and the installations that they belong to. home is
// the user's.
func toolchains(searchPath, home string) (paths []resolvedPath) {
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if r := resolve(dir); !isWithin(home, r.Path) {
			paths = append(append(paths, installPrefix(r.Path, home)...), r)
		}
	}
	return paths
}

// installation returns a program's path, and the folders that were installed with it.
func installation(program, home string) []resolvedPath {
	r := resolve(program)
	if project, _, ok := strings.Cut(r.Path, "/node_modules/"); ok {
		return []resolvedPath{r, {Path: project + "/node_modules"}}
	}
	return append(installPrefix(filepath.Dir(r.Path), home), r)
}

// installPrefix returns the installation that a bin folder belongs to, such as /usr/local/go for
// /usr/local/go/bin. The parent of bin counts as an installation only if it has lib or libexec.
// That rule excludes folders such as ~/.cargo and ~/.docker, which keep credentials beside bin. If
// the parent also holds the user's own files, only its library folders are returned. bin must be
// free of links.
func installPrefix(bin, home string) []resolvedPath {
	if !slices.Contains([]string{"bin", "sbin", "shims"}, filepath.Base(bin)) {
		return nil
	}
	root := filepath.Dir(bin)
	libraries := []string{filepath.Join(root, "lib"), filepath.Join(root, "libexec")}
	switch {
	case !slices.ContainsFunc(libraries, exists):
		return nil
	case isWithin(home, root) || filepath.Base(root) == ".local":
		return resolveAll(libraries)
	}
	return []resolvedPath{{Path: root}}
}

var privateFiles struct {
	sync.Mutex
	paths  []string
	walked time.Time
}

// privateSystemFiles returns the private paths of /etc that a child's user could open. An ordinary user
// has none, which spares Landlock a rule for each of the other entries. The caller must not change the
// slice.
func privateSystemFiles() []string {
	privateFiles.Lock()
	defer privateFiles.Unlock()
	if time.Since(privateFiles.walked) > privateFilesLifetime {
		privateFiles.paths = slices.DeleteFunc(privatePaths(resolve("/etc").Path), isClosedToUser)
		privateFiles.walked = time.Now()
	}
	return privateFiles.paths
}

// isClosedToUser reports whether a path's mode keeps Reins's user out, and that user cannot change it.
func isClosedToUser(path string) bool {
	var info unix.Stat_t
	return unix.Lstat(path, &info) == nil && int(info.Uid) != os.Geteuid() && unix.Access(path, unix.R_OK) != nil && unix.Access(path, unix.X_OK) != nil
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
func pathsWithin(folder string, paths []string) (within []string) {
	for _, path := range paths {
		if isWithin(path, folder) {
			within = append(within, path)
		}
	}
	return within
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
