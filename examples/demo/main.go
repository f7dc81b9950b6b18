// Command demo runs the real Nomad Autoscaler agent and these plugins against
// fake clouds on loopback, and shows what they do when a cloud refuses
// machines. Run it with `make demo`. It exits with 1 if the plugins fail.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// story plays on a timeline, and fails if the plugins do not do what it says.
type story func(context.Context, *timeline) error

func main() {
	// A closed pipe must also end the stories, so that their files are removed.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := run(ctx, os.Stdout, quotaStory, fallbackStory, chainStory, queueStory)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

// run plays all the stories at once, and shows the first live and the others after it.
func run(ctx context.Context, out io.Writer, first story, others ...story) error {
	paragraph(out, "The unmodified Nomad Autoscaler agent, against a fake Compute Engine, EC2 and Nomad on "+
		"loopback. It takes under a minute, because the fakes are quick and holds are cut to seconds. "+
		"Counts are read from the fakes, and lines that start with > from the agent's log.")

	recordings, errs := make([]bytes.Buffer, len(others)), make([]error, len(others))
	var playing sync.WaitGroup
	for i, play := range others {
		playing.Go(func() { errs[i] = play(ctx, &timeline{out: &recordings[i]}) })
	}
	err := first(ctx, &timeline{out: out})
	playing.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for i := range recordings {
		fmt.Fprint(out, &recordings[i])
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	paragraph(out, "No machine was removed while it held work. For real clouds, start at examples/README.md.")
	return nil
}
