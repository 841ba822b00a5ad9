//go:build !linux

package main

import (
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
)

const platformNote = "Not measured here: peak and private memory, CPU time, wake-ups and the peers, which need Linux. " +
	"RSS is from ps, and is not comparable with Linux's.\n"

// readFootprint reads only the group's leader. An idle Reins has no other process.
func readFootprint(group int) (footprint, error) {
	out, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(group)).Output()
	if err != nil {
		return footprint{}, fmt.Errorf("ps: %w", err)
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	return footprint{kib / 1024, math.NaN(), math.NaN(), math.NaN()}, err
}

func cpuMillis(...int) float64 { return math.NaN() }

func isTmpfs(string) bool { return false }
