package main

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/types/events"

	"reins/internal/ingress/channel/whatsapp/wire"
)

var (
	errDisconnected = failure(wire.Later, "WhatsApp closed the connection")
	errNotScanned   = failure(wire.Later, "no code was scanned in time: try again")
	errOutdated     = failure(wire.Refused, "WhatsApp no longer accepts this version of reins-whatsapp: update go.mau.fi/whatsmeow, and build it again")
)

// ending says why an event ends the connection, or is nil if it does not.
func ending(event any) *wire.Error {
	switch e := event.(type) {
	case *events.Disconnected:
		return errDisconnected
	case *events.KeepAliveTimeout:
		if e.ErrorCount > 1 {
			return failure(wire.Later, "WhatsApp has stopped answering: check the network")
		}
	case *events.StreamError:
		return failure(wire.Later, "WhatsApp broke off the connection, with code %q", e.Code)
	case *events.LoggedOut:
		return failure(wire.Unlinked, "the phone or WhatsApp has logged this device out (%v)", e.Reason)
	case *events.StreamReplaced:
		return failure(wire.Refused, "another program has connected as this device: stop any gateway that has a copy of this data folder")
	case *events.ClientOutdated:
		return errOutdated
	case *events.TemporaryBan:
		ban := failure(wire.Later, "WhatsApp has suspended the account: %v", e)
		ban.Data.Seconds = int32(min(max(e.Expire, time.Hour), 24*time.Hour).Seconds())
		return ban
	case events.PermanentDisconnect:
		return failure(wire.Refused, "WhatsApp refused the connection: %s", e.PermanentDisconnectDescription())
	}
	return nil
}

// pairingOutcome reads an item that is not a code. It is nil for success.
func pairingOutcome(item whatsmeow.QRChannelItem) error {
	switch item.Event {
	case whatsmeow.QRChannelSuccess.Event:
		return nil
	case whatsmeow.QRChannelTimeout.Event, "":
		return errNotScanned
	case whatsmeow.QRChannelClientOutdated.Event:
		return errOutdated
	case whatsmeow.QRChannelEventPasskeyRequest, whatsmeow.QRChannelEventPasskeyResponse:
		return failure(wire.Refused, "WhatsApp wants this account's passkey to link a device, and reins-whatsapp cannot present one")
	case whatsmeow.QRChannelEventError:
		return failure(wire.Later, "the link failed: %v", item.Error)
	}
	return failure(wire.Later, "the link failed (%s): update WhatsApp on the phone, and try again", item.Event)
}

// sendFailure classifies the error of SendMessage. Some have only their text to go by.
func sendFailure(err error) error {
	const resourceLimit = 419
	status := 0
	if query, ok := errors.AsType[*whatsmeow.IQError](err); ok {
		status = query.Code
	} else if errors.Is(err, whatsmeow.ErrServerReturnedError) {
		status, _ = strconv.Atoi(err.Error()[strings.LastIndex(err.Error(), " ")+1:])
	}
	switch {
	case err == nil:
		return nil
	case strings.HasPrefix(err.Error(), "no LID found"):
		return failure(wire.Refused, "the number is not on WhatsApp: check it, and its country code")
	case errors.Is(err, whatsmeow.ErrNotInGroup), errors.Is(err, whatsmeow.ErrGroupNotFound):
		return failure(wire.Refused, "the account is not in that group, or there is no such group")
	case status == http.StatusTooManyRequests, status == resourceLimit:
		limit := failure(wire.Later, "WhatsApp is limiting the account: %v", err)
		limit.Data.Seconds = 30 // it names no time
		return limit
	case status >= 500, status == http.StatusUnauthorized, status == http.StatusRequestTimeout,
		errors.Is(err, whatsmeow.ErrNotConnected), errors.Is(err, whatsmeow.ErrNotLoggedIn):
		return failure(wire.Later, "%v", err)
	case status >= 400:
		return failure(wire.Refused, "WhatsApp refused the message: %v", err)
	}
	return failure(wire.Unsure, "%v", err)
}
