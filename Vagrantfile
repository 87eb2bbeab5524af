# The lab in a container or a VM: vagrant up, vagrant ssh, hbdlab run failover. See docs/reference/vm.md.

require_relative "scripts/vagrant/boxes"
require_relative "scripts/vagrant/container"

def setting(name, default = nil)
  value = ENV.fetch(name, "").strip
  value.empty? ? default : value
end

def whole_number(name, default, unit)
  value = setting(name, default.to_s)
  abort "#{name}: #{value.inspect} is not a number of #{unit}; use one such as #{default}" unless value.match?(/\A[1-9]\d*\z/)
  value.to_i
end

box_url = setting("HBDLAB_BOX_URL")
boxes = Hbdlab::Boxes.new(setting("HBDLAB_BOX"), box_url)
cpus = whole_number("HBDLAB_CPUS", 2, "CPUs")
memory = whole_number("HBDLAB_MEMORY", 3072, "MiB")

Vagrant.configure("2") do |config|
  # Vagrant takes the first provider that is named here and installed: a VM that has a box, or else the container.
  with_box, without_box = Hbdlab::Boxes::PROVIDERS.partition { |provider| boxes.available?(provider) }
  [*with_box, "docker", *without_box].each { |provider| config.vm.provider provider }
  config.vm.synced_folder ".", "/vagrant"

  config.vm.provider "docker" do |docker, override|
    docker.build_dir = "."
    docker.create_args = ["--hostname", "hbdlab", *Hbdlab.container_options]
    docker.cmd = Hbdlab::IDLE.dup
    override.vm.post_up_message = "The lab is up, in a container. Run: vagrant ssh"
  end

  Hbdlab::Boxes::PROVIDERS.each do |provider|
    config.vm.provider provider do |_, override|
      override.vm.box = boxes.name_for(provider)
      override.vm.box_url = box_url if box_url
      override.vm.box_check_update = false # a VM that exists must start without the registry
      # Vagrant logs in again afterwards, because the script may change the user's id.
      override.vm.provision "shell", path: "scripts/provision-vm", reset: true
      next if boxes.available?(provider)

      override.trigger.before :up do |trigger|
        trigger.ruby { |_, machine| raise Hbdlab::NoBox, boxes.advice(provider) unless machine.id }
      end
    end
  end

  config.vm.provider "virtualbox" do |virtualbox|
    virtualbox.cpus = cpus
    virtualbox.memory = memory
  end

  config.vm.provider "vmware_desktop" do |vmware|
    vmware.vmx["numvcpus"] = cpus.to_s
    vmware.vmx["memsize"] = memory.to_s
  end

  config.vm.provider "parallels" do |parallels|
    parallels.cpus = cpus
    parallels.memory = memory
  end

  config.vm.provider "libvirt" do |libvirt, override|
    libvirt.cpus = cpus
    libvirt.memory = memory
    # Left to itself Vagrant picks NFS, which needs a server on the host, or rsync, which brings no results back.
    override.vm.synced_folder ".", "/vagrant", type: "virtiofs"
    libvirt.memorybacking :source, type: "memfd"
    libvirt.memorybacking :access, mode: "shared"
  end
end
