package leak_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func token(n int) string { return fmt.Sprintf("ghp_%s%06d", body(30), n) }

func TestRestore(t *testing.T) {
	const githubMark = "[REDACTED:github_token]"
	key := func(margin, body string) string { return header + "\n" + margin + body + "\n" + margin + footer }
	expand := strings.NewReplacer("$1", token(1), "$2", token(2), "$3", token(3), "$M", githubMark, "$U", urlMark).Replace
	// The agent writes want with its secrets redacted. If refusal is set, Restore must fail with it.
	for _, c := range []struct{ name, original, want, refusal string }{
		{"reordered and copied", "A=$1\nB=$2\n", "B=$2\nX=1\n  A=$1\nB=$2\n", ""},
		{"another format", "A=$1\nB=$2\n", `{"B": "$2", "A": "$1"}`, ""},
		{"exported", "A=$1\nB=$2\n", "export B=$2\nexport A=$1\n", ""},
		{"renamed in place", "A=$1\nB=$2\nx", "A=$1\nC=$2\nx", ""},
		{"the only value", "A=$1", "x\ntoken: $1\ny", ""},
		{"sections", "[a]\nt=$1\n[b]\nt=$2\n[c]\nt=$3", "[c]\nt=$3\n[a]\nx=1\nt=$1", ""},
		{"comments", "# a\nt=$1\n# b\nt=$2\n", "# b\nt=$2\n# a\nt=$1\n", ""},
		{"named below", "- t: $1\n  n: a\n- t: $2\n  n: b\n", "- t: $2\n  n: b\n- t: $1\n  n: a\n", ""},
		{"a bare list", "l:\n - $1\n - $2\n", "x: 1\nl:\n  - $1\n  - $2\n", ""},
		{"hosts changed", "A=x://u:hunter1@a\nB=x://u:hunter2@b", "B=x://u:hunter2@d\nA=x://u:hunter1@c", ""},
		{"escaped", `{"u": "x://u:hun\u0026ter@a"}`, `{"v": 1, "u": "x://u:hun\u0026ter@a"}`, ""},
		{"a literal marker", "see $M\nA=$1", "A=$1\nsee $M\n", ""},
		{"only literal markers", "see $M", "$M or $M", ""},
		{
			"private keys", "a: |\n  " + key("  ", line) + "\nb: |\n  " + key("  ", line+"B"),
			"k:\n  b: |\n    " + key("    ", line+"B") + "\n  a: |\n    " + key("    ", line), "",
		},
		{"a key put in quotes", key("", line), `k="` + pemMark + `"`, "quoting"},
		{"no such value", "A=" + secret, "A=$M", "no value"},
		{"a new key", "A=$1", "A=$M\nB=$M", "line 2 could stand"},
		{"one of a bare list", "- $1\n- $2", "- $M", "could stand"},
		{"all renamed", "A=$1\nB=$2", "C=$M\nD=$M", "could stand"},
		{"a heading deleted", "[a]\nt=$1\n[b]\nt=$2", "[a]\nt=$M\nt=$M", "could stand"},
		{"another section's key", "a:\n t: $1\nb:\n k: $2", "a:\n t: $M\nb:\n t: $M", "could stand"},
		{"swapped or uncommented", "#A=$1\nA=$2", "A=$M\n#A=$M", "could stand"},
		{"out of its URL", "A=x://u:hunter2@a", "A=$U", "no longer be recognised"},
	} {
		want := expand(c.want)
		rewritten, _ := scanner.Redact(strings.Replace(want, `hun\u0026ter`, urlMark, 1))
		got, err := scanner.Restore(expand(c.original), rewritten)
		switch {
		case c.refusal == "" && (err != nil || got != want):
			t.Errorf("%s: got %q, %v", c.name, got, err)
		case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)):
			t.Errorf("%s: got %q, %v, want a refusal", c.name, got, err)
		case err != nil && (strings.Contains(err.Error(), body(8)) || strings.Contains(err.Error(), "hunter")):
			t.Errorf("%s: the error holds a value: %v", c.name, err)
		}
	}
}

// randomFile returns blocks of lines. Each block has its own first line, and the same keys recur in
// different blocks.
func randomFile(random *rand.Rand) (blocks [][]string) {
	style := [][2]string{{"[s%d]", ""}, {"s%d:", "  "}, {"- name: s%d", "  "}, {"\n# s%d", ""}}[random.IntN(4)]
	for b := range 1 + random.IntN(5) {
		block := []string{fmt.Sprintf(style[0], b)}
		for _, k := range random.Perm(8)[:1+random.IntN(5)] {
			n := b*10 + k
			value := []string{
				token(n), token(n), fmt.Sprintf("postgres://app:hunter%d@db/x", n), "true",
				fmt.Sprintf(`"%s\n%s%d\n%s"`, header, line, n, footer), fmt.Sprintf("\"%s\n%s%d\n%s\"", header, line, n, footer),
			}[k%6]
			block = append(block, fmt.Sprintf("%skey%d: %s", style[1], k, value))
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func randomEdit(random *rand.Rand, blocks [][]string) [][]string {
	b := random.IntN(len(blocks))
	block := blocks[b]
	i := 1 + random.IntN(len(block)-1)
	switch random.IntN(8) {
	case 0:
		random.Shuffle(len(blocks), func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
	case 1:
		block[1], block[i] = block[i], block[1]
	case 2:
		blocks[b] = slices.Insert(block, i, fmt.Sprintf("  added%d: 1", random.IntN(1000)))
	case 3:
		blocks[b] = slices.Insert(block, i, block[i])
	case 4:
		if len(block) > 2 {
			blocks[b] = slices.Delete(block, i, i+1)
		}
	case 5:
		if len(blocks) > 1 {
			return slices.Delete(blocks, b, b+1)
		}
	case 6:
		for j := 1; j < len(block); j++ {
			block[j] = "  " + block[j]
		}
	case 7:
		block[i] += " # checked"
	}
	return blocks
}

func TestRestoreGivesEachLineItsOwnValue(t *testing.T) {
	const files = 2000
	refused := 0
	for seed := range uint64(files) {
		random := rand.New(rand.NewPCG(seed, 3))
		blocks := randomFile(random)
		original := strings.Join(slices.Concat(blocks...), "\n")
		for range 1 + random.IntN(5) {
			blocks = randomEdit(random, blocks)
		}
		want := strings.Join(slices.Concat(blocks...), "\n")
		rewritten, _ := scanner.Redact(want)
		got, err := scanner.Restore(original, rewritten)
		if err != nil {
			refused++
		} else if got != want {
			t.Fatalf("seed %d:\n%s\n\nbecame\n%s\n\nwant\n%s", seed, original, got, want)
		}
	}
	t.Logf("refused %d of %d", refused, files)
	if refused > files/20 {
		t.Errorf("refused %d of %d edits", refused, files)
	}
}

func BenchmarkRestore(b *testing.B) {
	for _, secrets := range []int{1000, 10000} {
		var file strings.Builder
		for n := range secrets {
			fmt.Fprintf(&file, "[s%d]\ntoken = %s\n", n, token(n))
		}
		redacted, _ := scanner.Redact(file.String())
		b.Run(fmt.Sprint(secrets), func(b *testing.B) {
			for b.Loop() {
				if _, err := scanner.Restore(file.String(), redacted+"x"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
