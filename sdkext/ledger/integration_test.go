//go:build integration && linux

package ledger

import (
	"net/http"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

func TestIntegrationVariablesOnRealNomad(t *testing.T) {
	nomad := testbed.StartNomad(t)
	withRules := func(rules string) backend {
		token := nomad.Token(t, rules)
		return func(s *setup) {
			// Virtual time stands still while a connection is open, so no call can
			// time out on a loaded machine, and none may stay open.
			transport := &http.Transport{DisableKeepAlives: true}
			admin, err := api.NewClient(&api.Config{Address: nomad.Address, SecretID: nomad.AdminToken, HttpClient: &http.Client{Transport: transport}})
			require.NoError(s, err)
			leftovers, _, err := admin.Variables().List(nil)
			require.NoError(s, err)
			for _, v := range leftovers {
				_, err := admin.Variables().Delete(v.Path, nil)
				require.NoError(s, err)
			}
			s.useNomad(nomad.Address, token, transport)
		}
	}

	documented := withRules(testbed.DocumentedPolicy(t))
	runSuite(t, storeSuite, documented)
	runSuite(t, faultSuite, documented)
	runSuite(t, leaseSuite, documented)
	runSuite(t, controlsSuite, documented)
	runSuite(t, variablesSuite, documented)
	runSuite(t, map[string]func(*setup){"a token without variables gives one warning": func(s *setup) {
		l := s.open()
		for goal := range 3 {
			assert.Nil(s, l.Group(s.Context(), "batch"))
			assert.Empty(s, l.Demands(s.Context(), "batch"))
			s.putGoal(l, goal)
		}
		_, err := l.ReadGroup(s.Context(), "batch")
		assert.True(s, Lasting(err), err)
		s.requireOneWarning(`lacks \"read\" on the variables`)
	}}, withRules(`node { policy = "write" }`))
}
