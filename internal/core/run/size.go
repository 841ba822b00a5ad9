package run

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Size is a number of bytes that is written as text with a unit, such as 4GiB.
type Size int64

// maxSize keeps every size exact as a float64, and sums of sizes far from overflow.
const maxSize = 1 << 50

// sizeUnits are the units of a Size, from the largest down.
var sizeUnits = []struct {
	name  string
	bytes Size
}{
	{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"kB", 1e3}, {"B", 1},
}

// String uses the largest unit that gives the size exactly.
func (s Size) String() string {
	for _, unit := range sizeUnits {
		if s != 0 && s%unit.bytes == 0 {
			return fmt.Sprintf("%d%s", s/unit.bytes, unit.name)
		}
	}
	return "0B"
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. It takes a unit in either case. As in Docker and
// systemd, 4G is 4GiB. It refuses 0, which people write to mean no limit, and a number without a unit.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(strings.TrimSpace(string(text)))
	name := strings.TrimLeft(lower, "0123456789.")
	count, err := strconv.ParseFloat(strings.TrimSuffix(lower, name), 64)
	name = strings.TrimSpace(name)
	for _, unit := range sizeUnits {
		bytes := math.Round(count * float64(unit.bytes))
		spellings := []string{name, name + "b", name + "ib"}
		if err == nil && name != "" && slices.Contains(spellings, strings.ToLower(unit.name)) && bytes >= 1 && bytes <= maxSize {
			*s = Size(bytes)
			return nil
		}
	}
	return fmt.Errorf("%q is not a size: write one like 512MiB or 4GiB, above 0 and of at most 1024TiB", Clip(string(text), 40))
}
