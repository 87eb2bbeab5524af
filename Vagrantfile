# The lab in a Debian 12 VM: vagrant up, vagrant ssh, hbdlab run failover. See docs/reference/vm.md.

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
# A box from a URL gets a name of its own, or Vagrant would ignore the URL once it held the registry's box.
box = setting("HBDLAB_BOX", box_url && "hbdlab")
cpus = whole_number("HBDLAB_CPUS", 2, "CPUs")
memory = whole_number("HBDLAB_MEMORY", 3072, "MiB")

Vagrant.configure("2") do |config|
  config.vm.box = box || "bento/debian-12"
  config.vm.box_url = box_url if box_url
  config.vm.box_check_update = false # a VM that exists must start without the registry
  config.vm.synced_folder ".", "/vagrant"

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
    override.vm.box = box || "cloud-image/debian-12"
    libvirt.cpus = cpus
    libvirt.memory = memory
    # Left to itself Vagrant picks NFS, which needs a server on the host, or rsync, which brings no results back.
    override.vm.synced_folder ".", "/vagrant", type: "virtiofs"
    libvirt.memorybacking :source, type: "memfd"
    libvirt.memorybacking :access, mode: "shared"
  end

  # Vagrant logs in again afterwards, because the script may change the user's id.
  config.vm.provision "shell", path: "scripts/provision-vm", reset: true
end
