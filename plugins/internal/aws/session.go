// Package aws holds what the two AWS drivers share and that needs the SDK:
// credentials, calls and their failures. It imports neither the EC2 nor the
// Auto Scaling client, so that each binary links only what it uses.
package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

const (
	roleSessionName = "nomad-autoscaler-capacity"

	// replyTimeout bounds calls that have no deadline. The SDK refreshes
	// credentials without one, and every other call queues behind the refresh.
	replyTimeout = time.Minute
	// The SDK's own limits for the metadata service, which it cannot apply to
	// a wrapped transport. In a container the token request may go unanswered,
	// and must fail soon enough to leave time for the older protocol.
	metadataDialTimeout  = 250 * time.Millisecond
	metadataReplyTimeout = 500 * time.Millisecond
)

// Region gives aws_region, or else DefaultRegion.
func Region(block *settings.Block) string { return catalog.Region(block, DefaultRegion) }

// DefaultRegion gives the region of the environment or profile, or "".
func DefaultRegion() string {
	// Connect reports an environment or profile that cannot be read.
	env, _ := config.NewEnvConfig()
	if env.Region != "" {
		return env.Region
	}
	profile, _ := config.LoadSharedConfigProfile(context.Background(), cmp.Or(env.SharedConfigProfile, "default"),
		func(o *config.LoadSharedConfigOptions) {
			o.ConfigFiles = []string{cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename())}
			o.CredentialsFiles = []string{cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename())}
		})
	return profile.Region
}

// Session is one identity in one account.
type Session struct {
	// Queue is where its notices arrive, if anywhere.
	Queue catalog.Queue

	identity catalog.Credentials
	wrap     func(http.RoundTripper) http.RoundTripper
	// home is the configuration of the agent's own region.
	home awssdk.Config

	mu sync.Mutex
	// regions have credentials of their own, since a role must be assumed through
	// an STS of its partition, and the agent's region may be only a default.
	regions map[string]awssdk.Config
}

// WithConnect completes a driver from package catalog.
func WithConnect(driver provider.Driver, open func(*Session) provider.Cloud) provider.Driver {
	driver.Connect = func(env provider.Env) (provider.Cloud, error) {
		session, err := Connect(env)
		if err != nil {
			return nil, err
		}
		return open(session), nil
	}
	return driver
}

// Connect prepares credentials, but fetches none.
func Connect(env provider.Env) (*Session, error) {
	block := env.Settings
	s, region := &Session{Queue: catalog.ParseQueue(block), identity: catalog.ParseCredentials(block), wrap: env.Wrap}, Region(block)
	err := block.Err()
	if err != nil {
		return nil, err
	}
	if s.home, err = s.prepare(region); err != nil {
		return nil, fmt.Errorf("cannot load the AWS configuration: %w", err)
	}
	s.regions = map[string]awssdk.Config{region: s.home}
	return s, nil
}

func (s *Session) prepare(region string) (awssdk.Config, error) {
	cfg, metadata, err := load(region, s.wrap)
	if err != nil {
		return cfg, err
	}
	id := s.identity
	switch {
	case id.Static:
		cfg.Credentials = credentials.NewStaticCredentialsProvider(id.KeyID, id.Secret, id.Token)
	case id.InstanceRole:
		cfg.Credentials = awssdk.NewCredentialsCache(ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = metadata }))
	}
	if id.RoleARN != "" {
		cfg.Credentials = awssdk.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), id.RoleARN,
			func(o *stscreds.AssumeRoleOptions) {
				o.RoleSessionName = roleSessionName
				if id.ExternalID != "" {
					o.ExternalID = &id.ExternalID
				}
			}))
	}
	return cfg, nil
}

func (s *Session) in(region string) awssdk.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cfg, ok := s.regions[region]; ok {
		return cfg
	}
	cfg, err := s.prepare(region)
	if err != nil {
		// The files have changed since Connect read them. What it read still holds.
		return s.home
	}
	s.regions[region] = cfg
	return cfg
}

// load reads the SDK's configuration twice: once for the transport that it
// builds from AWS_CA_BUNDLE and the proxy variables, and once more so that the
// clients inside the credential chain send through that transport, wrapped.
func load(region string, wrap func(http.RoundTripper) http.RoundTripper) (awssdk.Config, *imds.Client, error) {
	ctx := context.Background()
	plain, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithHTTPClient(awshttp.NewBuildableClient()))
	if err != nil {
		return awssdk.Config{}, nil, err
	}
	builder, ok := plain.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		return awssdk.Config{}, nil, errors.New("the SDK replaced its HTTP client")
	}
	quick := builder.WithDialerOptions(func(d *net.Dialer) { d.Timeout = metadataDialTimeout })
	metadata := imds.NewFromConfig(plain, func(o *imds.Options) {
		o.HTTPClient = wrappedClient(quick, metadataReplyTimeout, wrap)
	})
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithAPIOptions([]func(*middleware.Stack) error{sendThrough(wrappedClient(builder, replyTimeout, wrap))}),
		config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) { o.Client = metadata }),
	)
	return cfg, metadata, err
}

func wrappedClient(builder *awshttp.BuildableClient, timeout time.Duration, wrap func(http.RoundTripper) http.RoundTripper) *http.Client {
	transport := builder.GetTransport()
	transport.ResponseHeaderTimeout = timeout
	client := &http.Client{
		Transport: transport,
		// A redirect would carry the session token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if wrap != nil {
		client.Transport = wrap(transport)
	}
	return client
}

// sendThrough takes the place of an SDK client's own HTTP client. It is
// middleware because the SDK rejects a foreign client if AWS_CA_BUNDLE is set.
func sendThrough(client *http.Client) func(*middleware.Stack) error {
	handler := smithyhttp.NewClientHandlerWithOptions(client)
	send := middleware.DeserializeMiddlewareFunc("SendThroughWrappedClient",
		func(ctx context.Context, in middleware.DeserializeInput, _ middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
			response, metadata, err := handler.Handle(ctx, in.Request)
			return middleware.DeserializeOutput{RawResponse: response}, metadata, err
		})
	return func(stack *middleware.Stack) error { return stack.Deserialize.Add(send, middleware.After) }
}

// Config configures a client that never retries: a termination that the SDK
// repeated unseen could lower a group's size twice. Reads opt in to ReadRetryer.
func (s *Session) Config(region string) awssdk.Config {
	cfg := s.in(region).Copy()
	cfg.Region = region
	cfg.Retryer = func() awssdk.Retryer { return awssdk.NopRetryer{} }
	cfg.RetryMaxAttempts = 0
	return cfg
}

// Account asks whose credentials these are, which needs no permission.
func (s *Session) Account(ctx context.Context, region string) (string, error) {
	identity, err := Classified(sts.NewFromConfig(s.Config(region)).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{},
		func(o *sts.Options) { o.Retryer = ReadRetryer }))
	if err != nil {
		return "", err
	}
	if identity.Account == nil {
		return "", errors.New("STS named no account")
	}
	return "aws:" + *identity.Account, nil
}
