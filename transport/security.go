package transport

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/godmutex/go-dmutex/internal/setting"
)

// A securityMode says how a member protects its connections. The values go on the wire.
type securityMode byte

const (
	modePlain securityMode = iota
	modeSecret
	modeCertificates
)

func (m securityMode) String() string {
	switch m {
	case modePlain:
		return "plain TCP (no secret or certificate)"
	case modeSecret:
		return "a shared secret"
	case modeCertificates:
		return "TLS certificates"
	}
	return fmt.Sprintf("unknown security mode %d", byte(m))
}

// security is what a TCPConfig asks for, checked.
type security struct {
	mode         securityMode
	tls          func() (*tls.Config, error) // for one connection, in either role; nil in modePlain
	loopbackOnly bool
}

func newSecurity(cfg TCPConfig, listens bool) (security, error) {
	switch {
	case len(cfg.OtherSecrets) > 0 && len(cfg.Secret) == 0:
		return security{}, setting.Errorf("%s is set without %s: set that to the one which this member presents",
			setting.Wording{Library: "TCPConfig.OtherSecrets", Command: "--other-secret-file"},
			setting.Wording{Library: "Secret", Command: "--secret-file"})
	case len(cfg.Secret) > 0 && (cfg.TLS != nil || cfg.CurrentTLS != nil):
		return security{}, errors.New("TCPConfig has both Secret and TLS: set one of them")
	case cfg.TLS != nil && cfg.CurrentTLS != nil:
		return security{}, errors.New("TCPConfig has both TLS and CurrentTLS: set one of them")
	case len(cfg.Secret) > 0:
		config, err := secretConfig(cfg.Secret, cfg.OtherSecrets...)
		return security{mode: modeSecret, tls: func() (*tls.Config, error) { return config, nil }}, err
	case cfg.TLS != nil:
		config, err := certificateConfig(cfg.TLS, listens)
		return security{mode: modeCertificates, tls: func() (*tls.Config, error) { return config, nil }}, err
	case cfg.CurrentTLS != nil:
		current := func() (*tls.Config, error) { return certificateConfig(cfg.CurrentTLS(), listens) }
		_, err := current()
		return security{mode: modeCertificates, tls: current}, err
	}
	return security{mode: modePlain, loopbackOnly: !cfg.Insecure}, nil
}

// certificateConfig checks the user's own configuration, and returns the one to use.
func certificateConfig(given *tls.Config, listens bool) (*tls.Config, error) {
	switch {
	case given == nil:
		return nil, errors.New("TCPConfig.CurrentTLS returned nil: return the last good configuration instead")
	case len(given.Certificates) > 0:
	case listens && (given.GetCertificate == nil || given.GetClientCertificate == nil):
		return nil, errors.New("TCPConfig.TLS needs a certificate to show as both server and client: " +
			"set Certificates, or both GetCertificate and GetClientCertificate")
	case given.GetClientCertificate == nil:
		return nil, errors.New("TCPConfig.TLS needs a certificate to show as a client: " +
			"set Certificates or GetClientCertificate")
	}
	return mutualConfig(given)
}

// permit refuses to listen on or dial a resolved address that is unsafe without encryption.
func (s security) permit(addr *net.TCPAddr) error {
	if s.loopbackOnly && !addr.IP.IsLoopback() {
		remedy := setting.Wording{
			Library: "set Secret or TLS, or else Insecure",
			Command: "give --secret-file or --tls-cert, or else --insecure",
		}
		return misconfiguration{setting.Errorf(
			"%q is not a loopback address, and plain TCP would let anyone pose as a member: %s", addr, remedy)}
	}
	return nil
}

// secure runs the TLS handshake, if there is one. dialled is the host that was dialled, and empty on the other side.
func (s security) secure(ctx context.Context, raw net.Conn, dialled string) (net.Conn, error) {
	if s.mode == modePlain {
		return raw, nil
	}
	config, err := s.tls()
	if err != nil {
		return nil, misconfiguration{err}
	}
	paced := &turnTaker{Conn: raw, giveUp: ctx.Done()}
	defer paced.finish()
	if dialled == "" {
		server := tls.Server(paced, config)
		return server, s.explain(server.Handshake())
	}
	config = config.Clone()
	config.ServerName = cmp.Or(config.ServerName, dialled)
	client := tls.Client(paced, config)
	if err := paced.take(); err != nil { // the dialler makes its keys before it has read anything
		return nil, err
	}
	return client, s.explain(client.Handshake())
}

// explain gives the cause of a failed TLS handshake. Unless the network failed, one side has refused the other.
func (s security) explain(err error) error {
	if err == nil || isAlert(err) || isNetworkError(err) {
		return s.explainAlert(err)
	}
	if errors.As(err, new(x509.HostnameError)) {
		err = setting.Errorf("%w: dial a name that the peer's certificate has%s", err,
			setting.Wording{Library: ", or set one as TLS.ServerName"})
	}
	return misconfiguration{err}
}

// explainAlert says what the peer's TLS alert means. It returns any other error as it is.
func (s security) explainAlert(err error) error {
	switch {
	case !isAlert(err):
		return err
	case s.mode == modeSecret:
		return misconfiguration{fmt.Errorf("the peer does not accept this member's secret: %w", err)}
	}
	return misconfiguration{fmt.Errorf("the peer does not accept this member's certificate: %w", err)}
}

func isAlert(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "remote error" // crypto/tls exports no type for it
}

// secretKey derives the one key pair that all who know the secret share. Errors call the secret by name.
func secretKey(name setting.Wording, secret []byte) (ed25519.PrivateKey, error) {
	if len(secret) < minSecret {
		return nil, setting.Errorf("%s has %d bytes and needs at least %d: make one with "+
			"`openssl rand -hex 32`", name, len(secret), minSecret)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "dmutex transport ed25519 v1", ed25519.SeedSize)
	if err != nil {
		return nil, setting.Errorf("deriving a key from %s: %w", name, err)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// secretConfig presents the key of secret, and admits a peer only if its certificate has the public key of that or one
// of the others. TLS itself proves that the peer has the private half, so names, dates and issuers do not matter.
func secretConfig(secret []byte, others ...[]byte) (*tls.Config, error) {
	key, err := secretKey(setting.Secret, secret)
	if err != nil {
		return nil, err
	}
	public := key.Public().(ed25519.PublicKey)
	accepted := []ed25519.PublicKey{public}
	for i, other := range others {
		otherKey, err := secretKey(setting.Wording{
			Library: fmt.Sprintf("TCPConfig.OtherSecrets[%d]", i),
			Command: fmt.Sprintf("--other-secret-file number %d", i+1),
		}, other)
		if err != nil {
			return nil, err
		}
		accepted = append(accepted, otherKey.Public().(ed25519.PublicKey))
	}
	var blank x509.Certificate
	certificate, err := x509.CreateCertificate(rand.Reader, &blank, &blank, public, key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate from TCPConfig.Secret: %w", err)
	}
	return mutualConfig(&tls.Config{
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			isPeers := func(k ed25519.PublicKey) bool { return k.Equal(state.PeerCertificates[0].PublicKey) }
			if len(state.PeerCertificates) == 0 || !slices.ContainsFunc(accepted, isPeers) {
				return errors.New("the peer has a different secret")
			}
			return nil
		},
	})
}

// mutualConfig returns a copy of given under which each side verifies the other, or says why there can be none.
func mutualConfig(given *tls.Config) (*tls.Config, error) {
	config := given.Clone()
	config.RootCAs = cmp.Or(given.RootCAs, given.ClientCAs)
	config.ClientCAs = cmp.Or(given.ClientCAs, given.RootCAs)
	switch {
	case config.MaxVersion != 0 && config.MaxVersion < tls.VersionTLS13:
		return nil, errors.New("TCPConfig.TLS has a MaxVersion below TLS 1.3, which is required: leave it unset")
	case config.InsecureSkipVerify && config.VerifyConnection == nil && config.VerifyPeerCertificate == nil:
		return nil, errors.New("TCPConfig.TLS has InsecureSkipVerify, so it would trust any peer: unset it, or " +
			"verify peers in VerifyConnection")
	case config.ClientCAs != nil:
		config.ClientAuth = tls.RequireAndVerifyClientCert
	case config.InsecureSkipVerify:
		config.ClientAuth = tls.RequireAnyClientCert // and the callback verifies it
	default:
		return nil, errors.New("TCPConfig.TLS names no authority, so it would trust any public certificate: " +
			"set RootCAs to the authority that signs the members' certificates")
	}
	config.MinVersion = tls.VersionTLS13
	config.SessionTicketsDisabled = true      // a resumed session would skip VerifyPeerCertificate
	config.DynamicRecordSizingDisabled = true // half a frame is of no use to the peer
	if choose := given.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen == nil || err != nil {
				return nil, err
			}
			return mutualConfig(chosen)
		}
	}
	return config, nil
}
