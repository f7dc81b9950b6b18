package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-isatty"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// errReported ends a command whose output has already said what is wrong.
var errReported = errors.New("failed")

type usageError struct{ error }

// invocation is one run of a program by a person.
type invocation struct {
	Program
	stdin          io.Reader
	stdout, stderr io.Writer
}

type command struct {
	arguments, summary string
	run                func(p *invocation, ctx context.Context, args []string) error
}

func commands() map[string]command {
	return map[string]command{
		"explain":  {"[-json]", "Classify the provider errors on standard input", (*invocation).explain},
		"events":   {"[GROUP] [-since D] [-json]", "Show what a group did, and why", (*invocation).events},
		"pause":    {"GROUP[/POOL] [-for D] [-reason TEXT]", "Stop a group, or the growth of one pool", (*invocation).pause},
		"replace":  {"GROUP NODE...", "Retire machines, each after its replacement has joined", (*invocation).replace},
		"resume":   {"GROUP[/POOL]", "End a pause", (*invocation).resume},
		"retry":    {"GROUP", "End a group's holds now", (*invocation).retry},
		"status":   {"[-json] [-watch]", "Show each group, and why it is not growing", (*invocation).status},
		"validate": {"[-live] PATH...", "Check agent and policy files", (*invocation).validate},
		"version":  {"", "Print the version", (*invocation).version},
		"help":     {"[COMMAND]", "List the commands, or one command's flags", (*invocation).help},
	}
}

func (p *invocation) run(ctx context.Context, args []string) int {
	if len(args) == 0 {
		_, _ = io.WriteString(p.stderr, p.overview()) // There is nowhere else to say so.
		return exitUsage
	}
	name := args[0]
	switch strings.TrimLeft(name, "-") {
	case "h", "help":
		name = "help"
	case "v", "version":
		name = "version"
	}

	err := p.dispatch(ctx, name, args[1:])
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	code, advice := exitFailed, ""
	if _, usage := errors.AsType[usageError](err); usage {
		code, advice = exitUsage, fmt.Sprintf("Run \"%s help\" for usage.\n", p.Name)
	}
	if !errors.Is(err, errReported) {
		_, _ = fmt.Fprintf(p.stderr, "%s: %s\n%s", p.Name, plain.Line(err.Error()), advice)
	}
	return code
}

func (p *invocation) dispatch(ctx context.Context, name string, args []string) error {
	c, ok := commands()[name]
	if !ok {
		nearest := settings.Nearest(name, slices.Sorted(maps.Keys(commands())))
		return usageError{fmt.Errorf("unknown command %.40q; the nearest is %q", name, nearest)}
	}
	return c.run(p, ctx, args)
}

func (p *invocation) help(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] != "help" && !strings.HasPrefix(args[0], "-") {
		return p.dispatch(ctx, args[0], []string{"-help"})
	}
	_, err := io.WriteString(p.stdout, p.overview())
	return err
}

func (p *invocation) overview() string {
	text := fmt.Sprintf("%s is %s plugin for the Nomad Autoscaler. Put it in the agent's\n"+
		"plugin_dir, and the agent starts it. Started by hand, it has these commands:\n\n", p.Name, plain.OneOf(p.Plugins.KindOf(p.Name)))
	for _, name := range slices.Sorted(maps.Keys(commands())) {
		c := commands()[name]
		text += fmt.Sprintf("  %-44s%s\n", name+" "+c.arguments, c.summary)
	}
	return text
}

// flags gives a set that prints nothing itself, since it would repeat arguments unescaped.
func flags(name string) *flag.FlagSet {
	set := flag.NewFlagSet(name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return set
}

// parse gives the arguments that are not flags, wherever they stand.
func (p *invocation) parse(set *flag.FlagSet, args []string) ([]string, error) {
	var operands []string
	for {
		switch err := set.Parse(args); {
		case errors.Is(err, flag.ErrHelp):
			c := commands()[set.Name()]
			usage := strings.TrimSpace(p.Name + " " + set.Name() + " " + c.arguments)
			_, _ = fmt.Fprintf(p.stdout, "Usage: %s\n\n%s.\n\n", usage, c.summary) // As PrintDefaults, below.
			set.SetOutput(p.stdout)
			set.PrintDefaults()
			return nil, err
		case err != nil:
			return nil, usageError{fmt.Errorf("%s: %w", set.Name(), err)}
		case set.NArg() == 0:
			return operands, nil
		}
		operands, args = append(operands, set.Arg(0)), set.Args()[1:]
	}
}

func (p *invocation) parseOnlyFlags(set *flag.FlagSet, args []string) error {
	operands, err := p.parse(set, args)
	if len(operands) > 0 {
		return usageError{fmt.Errorf("%s takes no arguments other than flags", set.Name())}
	}
	return err
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}
