// Package cron is the door by which time puts runs in.
package cron

import "context"

// Clock fires schedules.
type Clock struct{}

// Run fires schedules until ctx ends.
func (c *Clock) Run(context.Context) {}
