# What the container is allowed, and `vagrant ssh` for a container that has no network.

require "vagrant/util/safe_exec"
require Vagrant.source_root.join("plugins/providers/docker/provider").to_s

module Hbdlab
  # The lab makes a user namespace and is privileged only in there. docs/reference/vm.md gives the reason for each.
  CONTAINER_OPTIONS = %w[
    --cap-drop ALL --cap-add SETUID --cap-add SETGID --cap-add SETFCAP
    --security-opt seccomp=unconfined --security-opt systempaths=unconfined
    --security-opt apparmor=unconfined --security-opt label=disable
    --device /dev/net/tun
  ].freeze

  # Keeps the container up. Unlike a bare sleep, bash reaps orphans and ends when it is asked to.
  IDLE = ["bash", "-c", "trap exit TERM; sleep infinity & wait"].freeze

  # `docker exec` in place of SSH: so there is no port on the host, no server and no key.
  module ExecForSsh
    def action(name)
      return super unless %i[ssh ssh_run].include?(name) && !@machine.provider_config.has_ssh

      ->(request) { enter_container(request) }
    end

    private

    def enter_container(request)
      errors = VagrantPlugins::DockerProvider::Errors
      raise errors::ContainerNotCreatedError if state.id == :not_created
      raise errors::ContainerNotRunningError unless state.id == :running
      abort "The container has no SSH server to take options; use: vagrant ssh -c COMMAND" if ssh_options?(request)

      command = request[:ssh_run_command] ? ["bash", "--login", "-c", request[:ssh_run_command]] : []
      terminal = request.fetch(:tty, true) && $stdin.tty? ? ["--tty"] : []
      entry = ["bash", "/usr/local/bin/enter-container"]
      Vagrant::Util::SafeExec.exec("docker", "exec", "--interactive", *terminal, @machine.id, *entry, *command)
    end

    def ssh_options?(request)
      Array(request.dig(:ssh_opts, :extra_args)).any?
    end
  end
end

VagrantPlugins::DockerProvider::Provider.prepend(Hbdlab::ExecForSsh)
