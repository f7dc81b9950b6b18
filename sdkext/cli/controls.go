package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/control"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/history"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/source"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/redact"
)

// These keep the commands of a group within one record of the ledger.
const (
	maxText  = 200
	maxNodes = 100
)

// ledgerFlags adds the flags that name a ledger. Call the result after parsing.
func (p *invocation) ledgerFlags(set *flag.FlagSet) func() ([]source.Source, error) {
	kind := set.String("ledger", "", "the `kind` of ledger: file (the default), or nomad, which uses the NOMAD_* variables")
	dir := set.String("state-dir", "", "the plugins' state_dir, if it is not the default `directory`")
	var configs []string
	set.Func("config", "find the ledger in the agent's file or directory at this `path`; may be repeated", func(path string) error {
		configs = append(configs, path)
		return nil
	})
	return func() ([]source.Source, error) {
		switch kind := strings.ToLower(*kind); {
		case kind != "" && kind != "file" && kind != "nomad":
			return nil, usageError{fmt.Errorf("-ledger=%.40s: expected file or nomad", kind)}
		case len(configs) > 0 && kind+*dir != "", kind == "nomad" && *dir != "":
			return nil, usageError{errors.New("-config, -state-dir and -ledger=nomad each name a ledger; give one of them")}
		case len(configs) > 0:
			return source.FromAgent(configs, p.Plugins.Has)
		default:
			return source.FromKeys(map[string]string{"ledger": kind, "state_dir": *dir})
		}
	}
}

// spanFlag adds a flag for a positive duration.
func spanFlag(set *flag.FlagSet, span *time.Duration, name, usage string) {
	set.Func(name, usage, func(text string) (err error) {
		if *span, err = time.ParseDuration(strings.ToLower(text)); err != nil || *span <= 0 {
			return errors.New("expected a duration such as 30m or 2h")
		}
		return nil
	})
}

func (p *invocation) pause(ctx context.Context, args []string) error {
	set, command := flags("pause"), &ledger.Command{Verb: ledger.VerbPause}
	spanFlag(set, &command.For, "for", "end the pause by itself after this `duration`, such as 2h")
	set.Func("reason", "a `text` that status shows with the pause", func(text string) error {
		if command.Reason = redact.Hide(text); len(text) > maxText {
			return fmt.Errorf("expected at most %d bytes", maxText)
		}
		return nil
	})
	return p.send(ctx, set, args, command)
}

func (p *invocation) resume(ctx context.Context, args []string) error {
	return p.send(ctx, flags("resume"), args, &ledger.Command{Verb: ledger.VerbResume})
}

func (p *invocation) retry(ctx context.Context, args []string) error {
	return p.send(ctx, flags("retry"), args, &ledger.Command{Verb: ledger.VerbRetry})
}

func (p *invocation) replace(ctx context.Context, args []string) error {
	return p.send(ctx, flags("replace"), args, &ledger.Command{Verb: ledger.VerbReplace})
}

// send takes a command that the set's flags fill in.
func (p *invocation) send(ctx context.Context, set *flag.FlagSet, args []string, command *ledger.Command) error {
	ledgers := p.ledgerFlags(set)
	operands, err := p.parse(set, args)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		command.Nodes = strings.Fields(strings.ReplaceAll(strings.Join(operands[1:], " "), ",", " "))
	}
	switch {
	case len(operands) == 0 || len(command.Nodes) > 0 != (command.Verb == ledger.VerbReplace):
		return usageError{fmt.Errorf("expected: %s %s", set.Name(), commands()[set.Name()].arguments)}
	case len(command.Nodes) > maxNodes || slices.ContainsFunc(command.Nodes, func(name string) bool { return len(name) > maxText }):
		return usageError{fmt.Errorf("replace takes at most %d names of at most %d bytes", maxNodes, maxText)}
	}
	sources, err := ledgers()
	if err != nil {
		return err
	}
	command.By = operator()
	return control.Send(ctx, sources, operands[0], *command, p.stdout)
}

// operator names whoever runs the command. It is their own word, and no proof.
func operator() string {
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // The name is only for people.
	return fmt.Sprintf("%.64s@%.64s", cmp.Or(os.Getenv("SUDO_USER"), name), host)
}

func (p *invocation) events(ctx context.Context, args []string) error {
	set := flags("events")
	asJSON := set.Bool("json", false, "print one JSON object for each event")
	var since time.Duration
	spanFlag(set, &since, "since", "show only the last `duration`, such as 1h")
	ledgers := p.ledgerFlags(set)
	groups, err := p.parse(set, args)
	if err != nil {
		return err
	}
	if len(groups) > 1 {
		return usageError{errors.New("events takes one group, or none for all")}
	}
	sources, err := ledgers()
	if err != nil {
		return err
	}
	events, readErr := history.Read(ctx, sources, strings.Join(groups, ""), since)
	switch {
	case *asJSON:
		err = events.WriteJSON(p.stdout)
	case len(events) > 0 || readErr == nil:
		err = events.WriteText(p.stdout)
	}
	return errors.Join(readErr, err)
}
