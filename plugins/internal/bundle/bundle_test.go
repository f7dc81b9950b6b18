package bundle

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoBinaryLinksAnotherCloudOrTheFakes(t *testing.T) {
	const (
		aws         = "github.com/aws/"
		autoscaling = "github.com/aws/aws-sdk-go-v2/service/autoscaling"
	)
	google := []string{"google.golang.org/api/", "cloud.google.com/"}
	never := []string{"/cloudtest", "/awstest", "testify", "github.com/Azure/", "github.com/IBM/"}
	for binary, forbidden := range map[string][]string{
		"gce-mig":        {aws},
		"aws-asg":        google,
		"aws-ec2-fleet":  append([]string{autoscaling}, google...),
		"capacity-aware": append([]string{aws}, google...),
		"nomad-demand":   append([]string{aws}, google...),
	} {
		listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", filepath.Join("..", "..", binary)).Output()
		require.NoError(t, err)
		require.Contains(t, string(listed), "/plugins/internal/bundle\n")
		for linked := range strings.Lines(string(listed)) {
			for _, fragment := range slices.Concat(forbidden, never) {
				assert.NotContains(t, linked, fragment, binary)
			}
		}
	}
}
