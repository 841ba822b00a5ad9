package whatsapp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"reins/internal/ingress/channel"
	"reins/internal/ingress/channel/stdio"
	"reins/internal/ingress/channel/whatsapp/wire"
)

// markerPath is a file that exists while an account is linked, so a check needs no process.
func (a *adapter) markerPath() string { return filepath.Join(a.dir, "linked") }

func (a *adapter) isLinked() (bool, error) {
	_, err := os.Stat(a.markerPath())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// deleteKeys deletes the device's keys and the marker. reins-whatsapp must not be running.
func (a *adapter) deleteKeys() error { return os.RemoveAll(a.dir) }

// Link implements channel.Linker. If the account is still linked, it succeeds without a QR code.
func (a *adapter) Link(ctx context.Context, show func(code string)) error {
	err := a.link(ctx, show)
	if errors.Is(err, channel.ErrUnlinked) { // the phone logged the device out while it was not connected
		err = a.deleteKeys()
		if err == nil {
			err = a.link(ctx, show)
		}
	}
	if err != nil {
		return err
	}
	return os.WriteFile(a.markerPath(), nil, 0o600)
}

func (a *adapter) link(ctx context.Context, show func(code string)) error {
	p, err := a.start(ctx)
	if err != nil {
		return err
	}
	var showing sync.WaitGroup
	defer showing.Wait()
	defer p.Close()
	showing.Go(func() {
		_ = p.Serve(func(_ context.Context, n stdio.Notification) error {
			var qr wire.QRCode
			if n.Method == wire.NotifyCode && json.Unmarshal(n.Params, &qr) == nil {
				show(qr.Code)
			}
			return nil
		})
	})
	return classifyError(p.Call(ctx, wire.MethodLink, nil, nil))
}

// Unlink implements channel.Linker. It deletes the keys even if the logout fails.
func (a *adapter) Unlink(ctx context.Context) error {
	linked, logoutErr := a.isLinked()
	if linked {
		logoutErr = a.logout(ctx)
	}
	if err := a.deleteKeys(); err != nil || logoutErr == nil || errors.Is(logoutErr, channel.ErrUnlinked) {
		return err
	}
	return fmt.Errorf("its keys are deleted here, but remove it on the phone too, under Linked devices, since WhatsApp was not told: %w", logoutErr)
}

func (a *adapter) logout(ctx context.Context) error {
	p, err := a.start(ctx)
	if err != nil {
		return err
	}
	defer p.Close()
	return call(ctx, p, wire.MethodLogout, nil, nil)
}
