package cli

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// unreleased is the version of a build from no tag. The GNUmakefile reads it here.
const unreleased = "v0.1.0-dev"

// stamped is set by the linker.
var stamped string

func version() string {
	info, _ := debug.ReadBuildInfo()
	return versionOf(stamped, info)
}

func versionOf(stamp string, info *debug.BuildInfo) string {
	switch {
	case stamp != "":
		return stamp
	case info == nil:
		return unreleased
	// Until there is a tag, Go makes up a version that starts with v0.0.0.
	case strings.HasPrefix(info.Main.Version, "v") && !strings.HasPrefix(info.Main.Version, "v0.0.0-"):
		return info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return fmt.Sprintf("%s+%.7s", unreleased, setting.Value)
		}
	}
	return unreleased
}

func (p *invocation) version(_ context.Context, args []string) error {
	if err := p.parseOnlyFlags(flags("version"), args); err != nil {
		return err
	}
	_, err := fmt.Fprintf(p.stdout, "%s %s (%s, %s/%s)\n", p.Name, version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
