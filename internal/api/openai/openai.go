// Package openai is the door for chat front ends that speak OpenAI's API.
package openai
