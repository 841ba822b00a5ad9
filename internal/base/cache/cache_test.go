package cache

import (
	"testing"

	"reins/internal/testkit/expect"
)

func TestAFullCacheEvictsOneEntryForEachNewKey(t *testing.T) {
	c := Cache[int, int]{Size: 3}
	for key := range 10 {
		c.Set(key, -1)
		c.Set(key, key*key)
		value, ok := c.Get(key)
		expect.Equal(t, "the latest value", ok && value == key*key, true)
		expect.Equal(t, "entries", len(c.values), min(key+1, 3))
	}
	_, ok := c.Get(10)
	expect.Equal(t, "a key that was never set", ok, false)
}
