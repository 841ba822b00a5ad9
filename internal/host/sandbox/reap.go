package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
)

// processID identifies a process even if its pid is later reused.
type processID struct {
	PID       int    `json:"pid"`
	StartTime string `json:"born"`
}

func identify(pid int) processID { return processID{pid, startTime(pid)} }

// kill kills the process, its group and its descendants, unless its pid has been reused.
func (id processID) kill() {
	if id.PID > 1 && id.StartTime != "" && id == identify(id.PID) {
		signalTree(id.PID, id.PID, syscall.SIGKILL)
	}
}

// pidRecord is the content of a pid file. It is enough to clean up if the keeper could not.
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

// Reap kills a child that an earlier Reins process left behind, and removes its home and its pid
// file. It compares start times, so it never kills another process that has reused the pid. Reap
// does nothing if the file is missing.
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
