// This program hands a message to a gateway, and prints the reply as it comes.
//
//	REINS_URL=http://127.0.0.1:18789 REINS_TOKEN=$(cat ~/.reins/token) go run ./examples/go-client echo hello
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"reins/client"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: go-client AGENT MESSAGE")
	}
	c := client.New(os.Getenv("REINS_URL"), os.Getenv("REINS_TOKEN"))
	c.Patience = 30 * time.Second // keep retrying while the gateway restarts
	if err := ask(context.Background(), c, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func ask(ctx context.Context, c *client.Client, agent, message string) error {
	// Once Submit returns, the run is on disk.
	run, err := c.Submit(ctx, client.RunRequest{Agent: agent, Message: message})
	if err != nil {
		return err
	}
	for event, err := range c.Follow(ctx, run.ID, 0) {
		if err != nil {
			return err
		}
		var text client.Text
		if event.Stream == client.StreamAssistant && json.Unmarshal(event.Data, &text) == nil {
			fmt.Print(text.Delta)
		}
	}
	run, err = c.Wait(ctx, run.ID)
	if err != nil {
		return err
	} else if run.Error != nil {
		return run.Error
	}
	fmt.Printf("\n%s, for $%.6f\n", run.State, run.Usage.CostUSD)
	return nil
}
