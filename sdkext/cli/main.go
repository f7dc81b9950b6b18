// Package cli is the main function of a plugin's binary. Started by the agent
// the binary is a plugin; started by a person it runs a command such as
// status, validate or explain. A target needs no more than:
//
//	func main() { cli.RunTarget(driver) }
package cli

import (
	"context"
	"io"
	"os"
	"runtime"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/plugins/base"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// RunTarget is the main function of a target's binary.
func RunTarget(driver provider.Driver) { Target(driver, validate.Plugins{}).Main() }

// Program is one binary.
type Program struct {
	// Name is that of the binary's own plugin, which is among Plugins.
	Name string
	// Serve makes the plugin for the agent.
	Serve plugins.PluginFactory
	// Explain classifies an error from its text. The code may be empty.
	Explain func(code, message string) refusal.Explanation
	// Plugins are those whose blocks validate checks, and whose ledgers status finds.
	Plugins validate.Plugins
}

// Target gives the program of a target whose commands also know other plugins.
func Target(driver provider.Driver, others validate.Plugins) Program {
	serve := func(log hclog.Logger) any {
		return renamed{target.New(driver, log), agentfiles.NameOn(runtime.GOOS, driver.Name)}
	}
	return Program{Name: driver.Name, Serve: serve, Explain: driver.Explain, Plugins: others.With(driver)}
}

// Main serves the plugin if the agent started the process, and otherwise runs
// a command and exits.
func (p Program) Main() {
	// Arguments decide nothing, since an agent's block may pass some.
	if os.Getenv(plugins.Handshake.MagicCookieKey) != "" {
		plugins.Serve(p.announced)
		return
	}
	os.Exit(p.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// announced says what has started, which the agent does not. It is the only sign
// that a file in plugin_dir has taken the place of a built-in driver.
func (p Program) announced(log hclog.Logger) any {
	message := "starting"
	if p.Name == plugins.InternalTargetGCEMIG || p.Name == plugins.InternalTargetAWSASG {
		message = "starting, in place of the agent's built-in driver"
	}
	log.Info(message, "driver", p.Name, "version", version())
	return p.Serve(log)
}

// Run runs one command, and gives its exit code.
func (p Program) Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return (&invocation{p, stdin, stdout, stderr}).run(ctx, args)
}

// renamed answers to the name by which the agent finds it.
type renamed struct {
	*target.Plugin
	name string
}

func (r renamed) PluginInfo() (*base.PluginInfo, error) {
	info, err := r.Plugin.PluginInfo()
	if err == nil {
		info.Name = r.name
	}
	return info, err
}
