# The Vagrantfile inside an arm64 box from scripts/build-box. vagrant-libvirt's own defaults describe a PC.
Vagrant.configure("2") do |config|
  config.vm.provider "libvirt" do |libvirt|
    libvirt.machine_arch = "aarch64"
    libvirt.machine_type = "virt"
    libvirt.cpu_mode = "host-passthrough"
    # Debian's and Ubuntu's package qemu-efi-aarch64. As a ROM it leaves no file of variables behind, and has no ACPI.
    libvirt.loader = "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd"
    libvirt.features = []
    libvirt.inputs = []
    libvirt.graphics_type = "none"
  end
end
