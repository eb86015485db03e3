// Package uniqueemail is a recipe: no two users, each in a partition of their own,
// ever have the same e-mail address.
//
// Each address in use has a second record, its claim, which names the user. A
// transaction changes the user and the claims together.
package uniqueemail

import (
	"context"
	"errors"
	"strings"

	"github.com/versa-store/versa"
)

// ErrTaken is returned by SetEmail when another user has the address.
var ErrTaken = errors.New("that e-mail address is taken")

// A User may be edited freely, but only SetEmail may set Email, and only Delete may delete it.
type User struct {
	Name  string `json:"name"`
	Email string `json:"email,omitempty"`
}

type claim struct {
	UserID string `json:"userId"`
}

// A Directory holds users and the claims on their addresses.
type Directory struct {
	Users  *versa.Collection[User] // by [UserKey]
	claims *versa.Collection[claim]
	repo   versa.Repository
}

// New returns the directory in repo.
func New(repo versa.Repository) *Directory {
	return &Directory{versa.NewCollection[User](repo), versa.NewCollection[claim](repo), repo}
}

const userRecord, claimRecord = "user", "email-claim" // their IDs

// UserKey returns where a user is stored.
func UserKey(id string) versa.Key { return versa.Key{Partition: id, ID: userRecord} }

// normalize gives one spelling to addresses that people take for the same.
func normalize(email string) string { return strings.ToLower(strings.TrimSpace(email)) }

// Find returns the user who has the address, or versa.ErrNotFound.
func (d *Directory) Find(ctx context.Context, email string) (versa.Item[User], error) {
	c, err := d.claims.Get(ctx, versa.Key{Partition: normalize(email), ID: claimRecord})
	if err != nil {
		return versa.Item[User]{}, err
	}
	user, err := d.Users.Get(ctx, UserKey(c.Value.UserID))
	if err == nil && user.Value.Email != normalize(email) { // it changed between the two reads
		return versa.Item[User]{}, versa.ErrNotFound
	}
	return user, err
}

// SetEmail gives an existing user the address, which frees the user's former one,
// or returns ErrTaken. After any other error it is safe to call again.
func (d *Directory) SetEmail(ctx context.Context, userID, email string) error {
	email = normalize(email)
	return versa.Transact(ctx, d.repo, userID, func(tx *versa.Tx) error {
		user, err := d.Users.In(tx).Get(userRecord)
		if err != nil {
			return err
		}
		if err := d.release(tx, user); err != nil {
			return err
		}
		if err := d.claims.In(tx.At(email)).Create(claimRecord, claim{userID}); errors.Is(err, versa.ErrExists) {
			return ErrTaken
		} else if err != nil {
			return err
		}
		user.Email = email
		return d.Users.In(tx).Replace(userRecord, user)
	})
}

// Delete deletes a user and frees the user's address, or returns versa.ErrNotFound.
func (d *Directory) Delete(ctx context.Context, userID string) error {
	return versa.Transact(ctx, d.repo, userID, func(tx *versa.Tx) error {
		user, err := d.Users.In(tx).Get(userRecord)
		if err != nil {
			return err
		}
		return errors.Join(d.release(tx, user), d.Users.In(tx).Delete(userRecord))
	})
}

// release deletes the claim on the user's address, if the user has one.
func (d *Directory) release(tx *versa.Tx, user User) error {
	if user.Email == "" {
		return nil
	}
	return d.claims.In(tx.At(user.Email)).Delete(claimRecord)
}
