package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/explain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/source"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/status"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
)

func (p *invocation) explain(_ context.Context, args []string) error {
	set := flags("explain")
	asJSON := set.Bool("json", false, "print one JSON object for each error")
	operands, err := p.parse(set, args)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return usageError{fmt.Errorf("explain reads standard input, as in: %s explain < errors.txt", p.Name)}
	}
	if isTerminal(p.stdin) {
		_, _ = fmt.Fprintln(p.stderr, "Paste errors, log lines or a cloud's JSON. Ctrl-D ends.") // It is only a hint.
	}
	answered, err := explain.Run(p.stdin, p.stdout, p.Explain, *asJSON)
	if err == nil && answered == 0 {
		_, _ = fmt.Fprintln(p.stderr, "Found no error in the input.") // As above.
	}
	return err
}

func (p *invocation) validate(ctx context.Context, args []string) error {
	set := flags("validate")
	live := set.Bool("live", false, "also check Nomad's token and this binary's pools and permissions, changing nothing")
	paths, err := p.parse(set, args)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return usageError{errors.New("validate needs the agent's files, its policies, or their directories")}
	}
	result := validate.Run(ctx, paths, p.Plugins, *live)
	if err := result.Write(p.stdout); err != nil || !result.Failed() {
		return err
	}
	return errReported
}

func (p *invocation) status(ctx context.Context, args []string) error {
	set := flags("status")
	asJSON := set.Bool("json", false, "print one line of JSON")
	watch := set.Bool("watch", false, "read again every "+watchInterval.String()+" until interrupted")
	ledgers := p.ledgerFlags(set)
	if err := p.parseOnlyFlags(set, args); err != nil {
		return err
	}
	sources, err := ledgers()
	if err != nil {
		return err
	}
	if *watch {
		return p.watch(ctx, sources, *asJSON)
	}
	report := status.Read(ctx, sources)
	if err := p.show(report, *asJSON); err != nil || !report.Failed() {
		return err
	}
	return errReported
}

const (
	watchInterval = 2 * time.Second
	clearScreen   = "\x1b[H\x1b[2J"
)

// watch outlasts a ledger that cannot be read, which may be the outage being watched.
func (p *invocation) watch(ctx context.Context, sources []source.Source, asJSON bool) error {
	separator := "\n"
	if asJSON {
		separator = ""
	} else if isTerminal(p.stdout) {
		separator = clearScreen
	}
	for {
		report := status.Read(ctx, sources)
		if _, err := io.WriteString(p.stdout, separator); err != nil {
			return err
		}
		if err := p.show(report, asJSON); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchInterval):
		}
	}
}

func (p *invocation) show(report status.Report, asJSON bool) error {
	if asJSON {
		return report.WriteJSON(p.stdout)
	}
	return report.WriteText(p.stdout)
}
