package sandbox

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"reins/internal/testkit/expect"
)

func TestSeatbeltProfile(t *testing.T) {
	const work = "/w\") (allow default) \\\n%s"
	pl := plan{
		Program: "/bin/sh", Argv: []string{"sh", "-c", "true"}, Writable: []string{work}, Connect: []int{8080}, Listen: []int{9090},
		Grants: []grant{
			{resolvedPath: resolvedPath{Path: work}, Write: true},
			{resolvedPath: resolvedPath{Path: "/opt"}, Except: []string{"/opt/data"}},
		},
		protectedPaths: protectedPaths{Masked: []string{work + "/.env"}, ReadOnly: []string{work + "/.git/hooks"}, Pinned: []string{work + "/.git"}},
	}
	argv := seatbeltArgv(pl)
	end := slices.Index(argv, "--")
	expect.Same(t, slices.Concat(argv[:2], argv[end:]), []string{"/usr/bin/sandbox-exec", "-p", "--", "/bin/sh", "-c", "true"})
	profile := argv[2]
	if !strings.HasPrefix(profile, "(version 1)\n(deny default)\n") || strings.Contains(profile, "(allow default)") || strings.Contains(seatbeltBase, "network") {
		t.Errorf("the profile does not deny by default:\n%s", profile)
	}

	paths := map[string]string{}
	for _, parameter := range argv[3:end] {
		name, path, _ := strings.Cut(strings.TrimPrefix(parameter, "-D"), "=")
		paths[`(param "`+name+`")`] = strings.Replace(path, work, "WORK", 1)
	}
	rules := regexp.MustCompile(`\(param "\w+"\)`).ReplaceAllStringFunc(strings.TrimPrefix(profile, seatbeltBase), func(p string) string { return paths[p] })
	expect.Same(t, rules, `(deny file-link file-clone)
(allow file-read* file-write* file-link file-clone (subpath WORK))
(allow file-read* file-clone (require-all (subpath /opt) (require-not (subpath /opt/data))))
(deny file-write* file-link (subpath WORK/.git/hooks))
(deny file-read-data file-read-xattr file-write* file-link file-clone process-exec (subpath WORK/.env))
(deny file-write-unlink (literal WORK/.git))
(deny file-write-unlink (literal WORK))
(allow network-outbound (remote tcp4 "localhost:8080"))
(allow network-bind network-inbound (local tcp4 "localhost:9090"))
`)

	pl.Network = true
	open := seatbeltArgv(pl)[2]
	if !strings.Contains(open, `(remote ip "*:*")`) || strings.Count(open, "(") != strings.Count(open, ")") {
		t.Errorf("with the network open:\n%s", open)
	}
}
