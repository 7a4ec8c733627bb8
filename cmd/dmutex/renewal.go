package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/logging"
)

// A renewer follows the certificate files as they are renewed. It reads them at each handshake, which costs less than
// the handshake does and leaves no moment at which a new connection uses an outdated certificate.
//
// A renewal is not atomic: a file may be missing or half written, or the key may not yet match. The renewer then goes
// on with the last credentials that were good.
type renewer struct {
	host    string      // at which peers reach this process
	logger  *zap.Logger // never blocks, since every handshake waits for mu
	backlog logging.Backlog

	mu       sync.Mutex
	files    certificateFiles // from which current was parsed
	current  *credentials
	rejected *certificateFiles // the unusable files that were last logged, or nil
}

func newRenewer(files certificateFiles, host string, logger *zap.Logger) (*renewer, error) {
	if err := files.read(); err != nil {
		return nil, err
	}
	current, err := files.parse()
	if err != nil {
		return nil, err
	}
	r := &renewer{host: host, files: files, current: current}
	r.logger = r.backlog.Detach(logger)
	return r, nil
}

// currentTLS is the transport's TCPConfig.CurrentTLS.
func (r *renewer) currentTLS() *tls.Config {
	latest := r.latest()
	return &tls.Config{Certificates: []tls.Certificate{latest.certificate}, RootCAs: latest.authorities}
}

func (r *renewer) latest() *credentials {
	r.mu.Lock()
	defer r.mu.Unlock()
	files := r.files
	err := files.read()
	if err == nil && !files.equal(&r.files) {
		err = r.switchTo(files)
	}
	if err == nil {
		r.rejected = nil
	} else if r.rejected == nil || !r.rejected.equal(&files) {
		r.rejected = &files
		r.logger.Error("keeping the previous certificate, as the new files are unusable", zap.Error(err))
	}
	return r.current
}

func (r *renewer) switchTo(files certificateFiles) error {
	renewed, err := files.parse()
	if err := cmp.Or(files.cert.checkComplete(), files.ca.checkComplete(), err); err != nil {
		return err
	}
	if err := renewed.verify(r.host); err != nil && r.current.verify(r.host) == nil {
		return fmt.Errorf("the other members would refuse --tls-cert %q: %w", files.cert.path, err)
	}
	r.files, r.current = files, renewed
	r.logger.Info("using the renewed certificate files")
	return nil
}
