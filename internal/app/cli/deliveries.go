package cli

import (
	"context"
	"fmt"
	"time"

	"reins/client"
)

type channelsSend struct {
	messageArgs
	Channel string `help:"The chat service. Default: the only one configured." placeholder:"NAME"`
	To      target `help:"The recipient on that service." required:""`
	Thread  string `help:"A thread or topic." placeholder:"ID"`
}

func (cmd channelsSend) Run(e *env) error {
	req := client.SendRequest{Channel: cmd.Channel, To: string(cmd.To), Thread: cmd.Thread}
	var err error
	req.Message, req.Attachments, err = cmd.read(e)
	if err != nil {
		return err
	}
	c, err := e.connect()
	if err != nil {
		return err
	}
	return e.showDelivery(c.Send(e.ctx, req))
}

func (e *env) showDelivery(d client.Delivery, err error) error {
	if err == nil {
		err = e.show(d, func() { e.printf("%s %s\n", d.ID, d.State) })
	}
	if err == nil && d.State == "failed" {
		return fmt.Errorf("it was not delivered: %s", d.Error)
	}
	e.explainDelivery(d)
	return err
}

// explainDelivery tells the user why a message has not arrived, if it has not.
func (e *env) explainDelivery(d client.Delivery) {
	switch {
	case d.State == "failed":
		e.noticef("it was not delivered: %s", d.Error)
	case d.State == "pending" && e.local.isEmbedded():
		e.noticef("no gateway is running, so the delivery waits for `reins serve`")
	case d.State == "pending" && d.Error != "":
		e.noticef("the delivery waits, and will be tried again: %s", d.Error)
	case d.State == "pending":
		e.noticef("the delivery is under way: see `reins channels deliveries`")
	case d.State == "unknown":
		e.noticef("%s", d.Error)
	}
}

// waitForDelivery polls for about five seconds, until the delivery of a run's reply ends or reports
// an error. It does not wait on an embedded gateway, which connects to no chat.
func (e *env) waitForDelivery(ctx context.Context, c *client.Client, r client.Run) (_ client.Run, err error) {
	for range 100 {
		if err != nil || r.Delivery == nil || r.Delivery.State != "pending" || r.Delivery.Error != "" || e.local.isEmbedded() {
			break
		}
		time.Sleep(50 * time.Millisecond)
		r, err = c.Run(ctx, r.ID)
	}
	return r, err
}

type channelsDeliveries struct {
	listFlags
	Channel string `help:"Only this channel's." placeholder:"NAME"`
	State   string `help:"unsent, pending, sent, failed, unknown or all." default:"unsent" enum:"unsent,pending,sent,failed,unknown,all"`
}

func (cmd channelsDeliveries) Run(e *env, c *client.Client) error {
	query := client.DeliveryQuery{Page: cmd.page(), Channel: cmd.Channel}
	empty := "nothing has been sent"
	if cmd.State != "all" {
		query.State = cmd.State
		empty = "there are no " + cmd.State + " deliveries"
	}
	list, err := c.Deliveries(e.ctx, query)
	if err != nil {
		return err
	}
	t := table{headings: "ID\tCHANNEL\tTO\tSTATE\tWRITTEN\tTEXT\tCAUSE", empty: empty, next: list.NextCursor}
	for _, d := range list.Deliveries {
		t.add(d.ID, d.Channel, d.To, d.State, formatTime(d.CreatedAt), preview(d.Preview), d.Error)
	}
	return e.showTable(list, t)
}

type channelsRetry struct {
	ID string `arg:"" help:"The delivery's id."`
}

func (cmd channelsRetry) Run(e *env, c *client.Client) error {
	return e.showDelivery(c.RetryDelivery(e.ctx, cmd.ID))
}

type channelsDiscard channelsRetry

func (cmd channelsDiscard) Run(e *env, c *client.Client) error {
	return c.DiscardDelivery(e.ctx, cmd.ID)
}
