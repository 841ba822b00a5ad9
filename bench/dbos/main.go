// Dbos runs DBOS Transact workflows for the "postgres" part of the benchmark. It is a module of its own
// so that DBOS is not a dependency of Reins.
//
//	DBOS_SYSTEM_DATABASE_URL=postgres://... dbos ADDRESS
//
// GET /load?submitters=32&for=2s keeps that many workflows going for that long, and responds with the
// number completed and the nanoseconds that they took. The submitters are in this process, so DBOS pays
// for no client protocol.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"golang.org/x/sync/errgroup"
)

func step(context.Context) (string, error) { return "done", nil }

func workflow(ctx dbos.Context, _ string) (string, error) {
	if _, err := dbos.RunAsStep(ctx, step); err != nil {
		return "", err
	}
	return dbos.RunAsStep(ctx, step)
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: dbos ADDRESS")
	}
	// With no Conductor key and no enterprise feature, DBOS connects only to its database.
	ctx, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", DatabaseURL: os.Getenv("DBOS_SYSTEM_DATABASE_URL")})
	if err != nil {
		log.Fatal(err)
	}
	dbos.RegisterWorkflow(ctx, workflow)
	if err := dbos.Launch(ctx); err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /load", func(w http.ResponseWriter, r *http.Request) {
		submitters, errSubmitters := strconv.Atoi(r.FormValue("submitters"))
		length, errLength := time.ParseDuration(r.FormValue("for"))
		if errSubmitters != nil || errLength != nil {
			http.Error(w, "write /load?submitters=32&for=2s", http.StatusBadRequest)
			return
		}
		began := time.Now()
		completed, err := runLoad(ctx, submitters, began.Add(length))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprintln(w, completed, time.Since(began).Nanoseconds())
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}

// runLoad has each submitter start a workflow and wait for its result, over and over until end.
func runLoad(ctx dbos.Context, submitters int, end time.Time) (int64, error) {
	var completed atomic.Int64
	var group errgroup.Group
	for range submitters {
		group.Go(func() error {
			for time.Now().Before(end) {
				handle, err := dbos.RunWorkflow(ctx, workflow, "hello")
				if err != nil {
					return err
				}
				if _, err := handle.GetResult(); err != nil {
					return err
				}
				completed.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return completed.Load(), err
}
