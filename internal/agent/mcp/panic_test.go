package mcp

import (
	"context"
	"testing"

	"reins/internal/base/panics"
	"reins/internal/testkit/expect"
)

func TestAPanicFailsTheRequestAndRetiresTheConnection(t *testing.T) {
	c := &client{ctx: t.Context()}
	_, err := request(t.Context(), c, func(context.Context, string) (*string, error) { panic("boom") }, "")
	expect.Equal(t, "the error", err, panics.ErrCaught)
	expect.Equal(t, "alive", c.isAlive(), false)
}
