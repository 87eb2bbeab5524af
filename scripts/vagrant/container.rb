# What the container is allowed, and two changes to Vagrant's docker provider: how it builds, and how it logs in.

require "vagrant/util/safe_exec"
require Vagrant.source_root.join("plugins/providers/docker/driver").to_s
require Vagrant.source_root.join("plugins/providers/docker/provider").to_s

module Hbdlab
  # The lab makes a user namespace and is privileged only in there. docs/reference/vm.md gives the reason for each.
  CONTAINER_OPTIONS = %w[
    --network none --cap-drop ALL --cap-add SETUID --cap-add SETGID --cap-add SETFCAP
    --security-opt seccomp=unconfined --security-opt systempaths=unconfined
    --security-opt apparmor=unconfined --security-opt label=disable
    --device /dev/net/tun
  ].freeze

  # Ubuntu's AppArmor gives a working user namespace only to a process that has SYS_ADMIN.
  def self.container_options(restriction = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    restricted = File.readable?(restriction) && File.read(restriction).strip == "1"
    CONTAINER_OPTIONS + (restricted ? %w[--cap-add SYS_ADMIN] : [])
  end

  # Keeps the container up. Unlike a bare sleep, bash reaps orphans and ends when it is asked to.
  IDLE = ["bash", "-c", "trap exit TERM; sleep infinity & wait"].freeze

  # Vagrant looks for the image's id in the builder's log, and fails on the log of a Docker that is newer than itself.
  module BuildByTag
    def build(folder, **options, &show)
      execute("docker", "build", "--tag", "hbdlab", *options[:extra_args], folder.to_s, &show)
      id = execute("docker", "image", "inspect", "--format", "{{.Id}}", "hbdlab")
      id[/\h{64}/][0, 12] # as `docker images` lists it, which is where Vagrant looks for it next time
    end
  end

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

VagrantPlugins::DockerProvider::Driver.prepend(Hbdlab::BuildByTag)
VagrantPlugins::DockerProvider::Provider.prepend(Hbdlab::ExecForSsh)
