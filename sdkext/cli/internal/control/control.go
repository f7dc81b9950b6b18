// Package control sends an operator's command to a group, by way of the ledger.
package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/source"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const (
	answerPoll = 250 * time.Millisecond
	// answerMargin allows for a slow reading on top of the evaluations.
	answerMargin = 10 * time.Second
)

// Send stores the command for GROUP or GROUP/POOL, and waits for a running
// target's answer. A command that such a target refuses or ignores is an error.
func Send(ctx context.Context, sources []source.Source, name string, command ledger.Command, out io.Writer) error {
	say := func(format string, args ...any) error {
		_, err := fmt.Fprintln(out, plain.Line(fmt.Sprintf(format, args...)))
		return err
	}
	found, id, err := store(ctx, sources, name, command)
	if err != nil {
		return err
	}
	g := found.Group
	if !g.Fresh(time.Now()) && (!g.Finishing(time.Now()) || !command.Verb.ChangesPauses()) {
		when := fmt.Sprintf("It is carried out if one starts within %.0f minutes.", ledger.CommandLifetime.Minutes())
		if command.Verb.ChangesPauses() {
			when = "It holds when one starts."
		}
		return say("Stored, but no target is running %s: it was last heard of %s ago. %s", g.Name, plain.Span(time.Since(g.Written)), when)
	}

	limit := 2*g.Interval + answerMargin
	if err := say("Stored. Waiting up to %s for the target of %s.", plain.Span(limit), g.Name); err != nil {
		return err
	}
	switch answer := await(ctx, found, id, limit); {
	case answer == nil:
		return errors.New("the target has not taken the command up, and still may: it cannot read the ledger, the cloud or Nomad, or is of an older release; see its log")
	case answer.Refused:
		return fmt.Errorf("the target refused: %s", answer.Text)
	default:
		return say("Taken up: %s.", answer.Text)
	}
}

func store(ctx context.Context, sources []source.Source, name string, command ledger.Command) (found source.Found, id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, source.Timeout)
	defer cancel()
	if found, err = source.Find(ctx, sources, name); err != nil {
		return found, "", err
	}
	if command.Pool = found.Pool; found.Pool != "" && !command.Verb.ChangesPauses() {
		return found, "", fmt.Errorf("%s takes a whole group, such as %q", command.Verb, found.Group.Name)
	}
	if id, err = found.Records.Send(ctx, found.Group, command); err != nil {
		err = fmt.Errorf("the command could not be stored in the ledger at %s: %w", found.Location(), err)
	}
	return found, id, err
}

func await(ctx context.Context, found source.Found, id string, limit time.Duration) *ledger.Answer {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if g := found.Records.Group(ctx, found.Group.Name); g != nil && g.AnswerTo(id) != nil {
			return g.AnswerTo(id)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(answerPoll):
		}
	}
}
