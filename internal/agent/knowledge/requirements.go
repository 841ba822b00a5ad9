package knowledge

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"reins/internal/core/run"
)

// unmetRequirement describes the first of a skill's requirements that the agent does not meet, or
// returns "".
func unmetRequirement(w *watchList, requirements gjson.Result, a run.Agent) string {
	list := func(path string) (names []string) {
		for _, v := range requirements.Get(path).Array() {
			names = appendNonEmpty(names, v.String())
		}
		return names
	}
	installed := func(program string) bool {
		return slices.ContainsFunc(filepath.SplitList(cmp.Or(a.Env["PATH"], os.Getenv("PATH"))), func(dir string) bool {
			if !filepath.IsAbs(dir) || !w.exists(dir, filepath.Base(program)) {
				return false
			}
			_, err := exec.LookPath(filepath.Join(dir, filepath.Base(program)))
			return err == nil
		})
	}
	if systems := list("os"); len(systems) > 0 && !slices.Contains(systems, runtime.GOOS) {
		return "it is only for " + strings.Join(systems, " and ")
	} else if requirements.Get("always").Bool() {
		return ""
	}
	if missing := slices.DeleteFunc(list("requires.bins"), installed); len(missing) > 0 {
		return fmt.Sprintf("it needs %s on PATH", strings.Join(missing, " and "))
	}
	if choices := list("requires.anyBins"); len(choices) > 0 && !slices.ContainsFunc(choices, installed) {
		return fmt.Sprintf("it needs %s on PATH", strings.Join(choices, " or "))
	}
	if missing := slices.DeleteFunc(list("requires.env"), func(name string) bool { return a.Env[name] != "" }); len(missing) > 0 {
		return fmt.Sprintf("it needs %s in the agent's env", strings.Join(missing, " and "))
	}
	return ""
}
