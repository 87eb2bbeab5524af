# Which box each provider of VMs can have, now that no public registry hands them out.

module Hbdlab
  class NoBox < Vagrant::Errors::VagrantError
    def initialize(advice)
      @advice = advice
      super()
    end

    def error_message
      @advice
    end
  end

  class Boxes
    PROVIDERS = %w[virtualbox vmware_desktop parallels libvirt].freeze
    OWN_NAME = "hbdlab".freeze
    # Used only if Vagrant holds them already: they came from the registry.
    FROM_THE_REGISTRY = %w[bento/debian-12 cloud-image/debian-12].freeze
    REGISTRY_CLOSED = Time.utc(2027, 1, 1)

    CONTAINER_ADVICE = <<~TEXT.freeze
      The lab needs no box in a container. Start Docker Desktop or Docker Engine (or install podman-docker), and run:

          vagrant up --provider docker
    TEXT

    # `name` and `url` are the user's settings, or nil.
    def initialize(name, url)
      # A box from a URL gets a name of its own, or Vagrant would ignore the URL if it held another box.
      @chosen = name || (url && OWN_NAME)
      @url = url
      folder = Vagrant.user_data_path.join("boxes")
      @held = folder.directory? ? Vagrant::BoxCollection.new(folder).all : []
    end

    # There is always a name, because Vagrant wants one even to start a VM that exists.
    def name_for(provider)
      @chosen || [OWN_NAME, *FROM_THE_REGISTRY].find { |name| held?(name, provider) } || OWN_NAME
    end

    def available?(provider)
      held?(name_for(provider), provider) || downloadable?
    end

    def advice(provider)
      missing = "There is no box for #{provider}"
      missing = "HBDLAB_BOX: Vagrant holds no box #{@chosen} for #{provider}" if @chosen
      <<~TEXT
        #{missing}, and HashiCorp's registry of boxes ends with 2026.
        #{CONTAINER_ADVICE}
        #{advice_for_a_vm(provider)}
        docs/reference/vm.md has more.
      TEXT
    end

    private

    def held?(name, provider)
      formats = provider == "vmware_desktop" ? %w[vmware_desktop vmware_fusion vmware_workstation] : [provider]
      @held.any? { |held_name, _version, format| held_name == name && formats.include?(format.to_s) }
    end

    def downloadable?
      return false unless @chosen
      # Vagrant also takes a URL or a file for a name, and asks VAGRANT_SERVER_URL in the registry's place.
      return true if @url || @chosen.include?("://") || File.file?(@chosen)

      !ENV.fetch("VAGRANT_SERVER_URL", "").empty? || Time.now < REGISTRY_CLOSED
    end

    def advice_for_a_vm(provider)
      buildable = %w[libvirt virtualbox].include?(provider)
      return "For a VM, set HBDLAB_BOX_URL to a Debian 12 box for #{provider}.\n" unless buildable

      <<~TEXT
        For a VM, build a box on Debian or Ubuntu, or take one that was built for your class:

            sudo scripts/build-box --provider #{provider} hbdlab.box
            vagrant box add --name #{@chosen || OWN_NAME} hbdlab.box
            vagrant up --provider #{provider}
      TEXT
    end
  end
end

# Vagrant's own words for this recommend VirtualBox, for which the user has no box either.
class Vagrant::Errors::NoDefaultProvider
  def message
    "Vagrant finds neither a running Docker nor a provider of VMs.\n#{Hbdlab::Boxes::CONTAINER_ADVICE}"
  end
end
