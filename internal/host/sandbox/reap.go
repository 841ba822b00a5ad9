package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
)

// processID names one process for all time, as a pid alone does not.
type processID struct {
	PID       int    `json:"pid"`
	StartTime string `json:"born"`
}

func identify(pid int) processID { return processID{pid, startTime(pid)} }

// kill ends the process, its group and its descendants, if the pid is still its own.
func (id processID) kill() {
	if id.PID > 1 && id.StartTime != "" && id == identify(id.PID) {
		signalTree(id.PID, id.PID, syscall.SIGKILL)
	}
}

// pidRecord is what a pid file holds: enough to clear up when the keeper could not.
type pidRecord struct {
	processID
	Home string `json:"home"`
}

func (r pidRecord) save(pidFile string) error {
	if pidFile == "" {
		return nil
	}
	text, _ := json.Marshal(r)
	if err := os.WriteFile(pidFile, append(text, '\n'), 0o600); err != nil {
		return fmt.Errorf("record the child's pid: %w; check that the folder exists and is writable", err)
	}
	return nil
}

// Reap clears up after a child of an earlier Reins, and removes its pid file.
// It kills only if the pid still belongs to the process that the file was
// written for, going by when that was started. A missing file is no fault.
func Reap(pidFile string) {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return
	}
	var record pidRecord
	if json.Unmarshal(text, &record) == nil {
		record.kill()
		removeHome(record.Home)
	}
	_ = os.Remove(pidFile)
}
